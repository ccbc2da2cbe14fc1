/* Writes files of several layouts and representations in a folder, or reads them and checks every value. Any MPI
 * should make the same bytes. Usage: formats write|read FOLDER */
#define ANY_LIBRARY
#include <stddef.h>

#include "check.h"

enum { COUNT = 1200 };

static int is_writing;
static const char *folder;

/* Moves COUNT elements, whose bytes in memory are `values`, through a view. */
static void move(const char *name, const char *representation, MPI_Offset start, MPI_Datatype etype,
                 MPI_Datatype filetype, const void *values) {
    char path[4096];
    MPI_File file;
    MPI_Status status;
    MPI_Aint lower, extent;
    MPI_Type_get_extent(etype, &lower, &extent);
    void *room = calloc(COUNT, extent);
    snprintf(path, sizeof path, "%s/%s.%s", folder, name, representation);
    MPI_File_open(WORLD, path, is_writing ? MPI_MODE_CREATE | MPI_MODE_WRONLY : MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, start, etype, filetype, representation, MPI_INFO_NULL);
    if (is_writing) MPI_File_write_all(file, values, COUNT, etype, &status);
    else MPI_File_read_all(file, room, COUNT, etype, &status);
    CHECK(is_writing || !memcmp(room, values, COUNT * extent));
    MPI_File_close(&file);
    free(room);
}

static void move_columns(const char *name, const char *representation, MPI_Datatype etype, const void *values) {
    MPI_Datatype columns;
    MPI_Type_create_subarray(2, (int[]){COUNT / 4, 4 * size}, (int[]){COUNT / 4, 4}, (int[]){0, 4 * rank},
                             MPI_ORDER_C, etype, &columns);
    MPI_Type_commit(&columns);
    move(name, representation, 0, etype, columns, values);
    MPI_Type_free(&columns);
}

int main(int argc, char **argv) {
    static short shorts[COUNT];
    static int ints[COUNT];
    static long long longs[COUNT];
    static float floats[COUNT];
    static double doubles[COUNT];
    /* No holes: their bytes in a file are undefined, and MPICH fills them. */
    static struct __attribute__((packed)) record {
        char kind;
        double mass;
        int id;
    } records[COUNT];
    MPI_Datatype fields, record, cyclic;
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 3);
    is_writing = !strcmp(argv[1], "write"), folder = argv[2];
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (int i = 0; i < COUNT; i++) {
        shorts[i] = ints[i] = records[i].id = (i - 600) * 19 + rank, longs[i] = ints[i] * 1234567891LL;
        floats[i] = doubles[i] = records[i].mass = ints[i] / 7.0, records[i].kind = i;
    }
    for (int i = 0; i < 2; i++) {
        const char *representation = i ? "external32" : "native";
        move_columns("shorts", representation, MPI_SHORT, shorts);
        move_columns("ints", representation, MPI_INT, ints);
        move_columns("longs", representation, MPI_LONG_LONG, longs);
        move_columns("floats", representation, MPI_FLOAT, floats);
        move_columns("doubles", representation, MPI_DOUBLE, doubles);
        move("slabs", representation, 100 + rank * sizeof doubles, MPI_DOUBLE, MPI_DOUBLE, doubles);
    }

    MPI_Type_create_darray(size, rank, 1, (int[]){size * COUNT}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){3}, &size,
                           MPI_ORDER_FORTRAN, MPI_INT, &cyclic);
    MPI_Type_commit(&cyclic);
    move("cyclic", "native", 0, MPI_INT, cyclic, ints);

    MPI_Aint places[] = {offsetof(struct record, kind), offsetof(struct record, mass), offsetof(struct record, id)};
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, places, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_INT}, &fields);
    MPI_Type_create_resized(fields, 0, sizeof *records, &record);
    MPI_Type_commit(&record);
    move("records", "native", rank * sizeof records, record, record, records);
    MPI_Type_free(&cyclic), MPI_Type_free(&fields), MPI_Type_free(&record);
    return MPI_Finalize();
}
