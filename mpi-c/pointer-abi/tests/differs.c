/* The made-up interface differs from MPICH's in the ways that the other programs are meant to try. */
#include "check.h"

#include <stddef.h>

static void handles_constants_and_statuses_are_not_mpich_s(void) {
    CHECK(sizeof(MPI_Comm) == 8 && sizeof(MPI_Request) == 8 && WORLD == &mpi_comm_world_object);
    CHECK(MPI_ANY_TAG != -1 && MPI_PROC_NULL != -1 && MPI_ERR_RANK != 6 && MPI_STATUS_IGNORE == NULL);
    CHECK(sizeof(MPI_Status) == 24 && offsetof(MPI_Status, MPI_SOURCE) == 0);
}

MAIN(MPI_THREAD_SINGLE, CASE(handles_constants_and_statuses_are_not_mpich_s))
