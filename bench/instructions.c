/* Rank 0 sends small messages and rank 1 receives them, inside `counted`, for callgrind to count.
 * They take turns through a file, outside MPI, so that neither call ever waits.
 * Usage: instructions blocking|nonblocking FILE */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 100, BATCHES = 10 };

static int rank, blocking;
static long words[BATCH];
static MPI_Request requests[BATCH];

static void start(void) {
    for (int i = 0; i < BATCH; i++) {
        if (blocking && rank == 0) MPI_Send(&words[i], 1, MPI_LONG, 1, 0, MPI_COMM_WORLD);
        else if (blocking) MPI_Recv(&words[i], 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else if (rank == 0) MPI_Isend(&words[i], 1, MPI_LONG, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else MPI_Irecv(&words[i], 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
}

static void batch(void) {
    start();
    if (!blocking) MPI_Waitall(BATCH, requests, MPI_STATUSES_IGNORE);
}

__attribute__((noinline)) void counted(void) {
    batch();
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    blocking = !strcmp(argv[1], "blocking");
    /* The first batch makes the tables grow, and is not counted. */
    for (int turn = 0; turn <= BATCHES; turn++) {
        for (int i = 0; i < BATCH; i++) words[i] = rank ? -1 : turn + i;
        /* The file exists while it is rank 1's turn. */
        while ((access(argv[2], F_OK) == 0) != rank) usleep(1000);
        if (turn) counted();
        else batch();
        for (int i = 0; i < BATCH; i++)
            if (words[i] != turn + i) MPI_Abort(MPI_COMM_WORLD, 1);
        if (rank == 0) fclose(fopen(argv[2], "w"));
        else unlink(argv[2]);
    }
    if (rank == 0) printf("%d\n", BATCH * BATCHES);
    return MPI_Finalize();
}
