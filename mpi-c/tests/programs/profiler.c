/* A profiler sees the program's calls, and none that the library makes. */
#include "check.h"

static int sends;

int MPI_Send(const void *buffer, int count, MPI_Datatype datatype, int to, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(buffer, count, datatype, to, tag, comm);
}

static void only_the_program_s_calls_are_counted(void) {
    int word;
    MPI_Request request;
    MPI_Pcontrol(1, "anything", 2.0);
    MPI_Irecv(&word, 1, MPI_INT, left, 0, WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, right, 0, WORLD);
    PMPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(word == left);
    MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
    CHECK(sends == 1);
}

MAIN(MPI_THREAD_SINGLE, CASE(only_the_program_s_calls_are_counted))
