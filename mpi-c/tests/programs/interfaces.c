/* What must agree between ranks whose binary interfaces differ. It keeps to MPI 3.1. */
#include "check.h"

static void wildcards_and_statuses_agree(void) {
    double out[3] = {rank, 2, 3}, in[4];
    MPI_Status status;
    MPI_Sendrecv(out, 3, MPI_DOUBLE, right, 9, in, 4, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK(in[0] == left && status.MPI_SOURCE == left && status.MPI_TAG == 9 && count_of(&status, MPI_DOUBLE) == 3);
}

static void collectives_and_colours_agree(void) {
    long total = rank + 1;
    MPI_Comm first;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_LONG, MPI_SUM, WORLD);
    MPI_Comm_split(WORLD, rank ? MPI_UNDEFINED : 0, 0, &first);
    CHECK(total == size * (size + 1) / 2 && (first == MPI_COMM_NULL) == (rank != 0));
}

static void windows_agree(void) {
    int *counter, one = 1;
    MPI_Win window;
    MPI_Win_allocate(sizeof one, sizeof one, MPI_INFO_NULL, WORLD, &counter, &window);
    *counter = 0;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(*counter == (rank ? 0 : size));
    MPI_Win_free(&window);
}

static void file_modes_agree(void) {
    char path[64];
    int found;
    MPI_File file;
    snprintf(path, sizeof path, "/tmp/oxmpi-interfaces-%.9f", MPI_Wtime());
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_read_at(file, left * sizeof found, &found, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(found == left && MPI_File_close(&file) == MPI_SUCCESS);
}

static void predefined_callbacks_work(void) {
    int keys[2], found[2];
    void *value;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[0], NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[1], NULL);
    for (int i = 0; i < 2; i++) MPI_Comm_set_attr(WORLD, keys[i], keys);
    MPI_Comm_dup(WORLD, &copy);
    for (int i = 0; i < 2; i++) MPI_Comm_get_attr(copy, keys[i], &value, &found[i]);
    CHECK(found[0] && !found[1] && value == keys && MPI_Comm_f2c(MPI_Comm_c2f(copy)) == copy);
    MPI_Comm_free(&copy);
}

MAIN(MPI_THREAD_SINGLE, CASE(wildcards_and_statuses_agree), CASE(collectives_and_colours_agree), CASE(windows_agree),
     CASE(file_modes_agree), CASE(predefined_callbacks_work))
