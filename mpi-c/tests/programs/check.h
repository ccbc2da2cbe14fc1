/* What the test programs share. Each runs the cases named as arguments, or with none all of them. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(fact) check((fact), #fact, __FILE__, __LINE__)
#define CASE(name) {#name, name}

struct test_case {
    const char *name;
    void (*run)(void);
};

static int rank, size, left, right;

static inline void check(int holds, const char *fact, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: on rank %d, this is false: %s\n", file, line, rank, fact);
    MPI_Abort(WORLD, 1);
}

static inline int count_of(const MPI_Status *status, MPI_Datatype datatype) {
    int count;
    MPI_Get_count(status, datatype, &count);
    return count;
}

static inline void start(int level) {
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int provided, length;
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Get_library_version(version, &length);
    CHECK(provided >= level);
#ifndef ANY_LIBRARY
    CHECK(strncmp(version, "oxmpi ", 6) == 0);
#endif
}

static inline int run(int argc, char **argv, int level, const struct test_case *cases, int count) {
    int ran = 0;
    start(level);
    for (int i = 0; i < count; i++) {
        int wanted = argc == 1;
        for (int word = 1; word < argc; word++) wanted |= !strcmp(argv[word], cases[i].name);
        if (!wanted) continue;
        cases[i].run();
        MPI_Barrier(WORLD);
        if (rank == 0) printf("%s ok\n", cases[i].name), fflush(stdout);
        ran++;
    }
    CHECK(ran == (argc == 1 ? count : argc - 1));
    return MPI_Finalize();
}

#define MAIN(level, ...)                                     \
    int main(int argc, char **argv) {                        \
        const struct test_case cases[] = {__VA_ARGS__};      \
        return run(argc, argv, level, cases, LENGTH(cases)); \
    }
