/* What only Open MPI's header has. The two ranks are bound to different CPUs of one host. */
#include "check.h"

static int size_of_split(int type) {
    int members;
    MPI_Comm part;
    MPI_Comm_split_type(WORLD, type, 0, MPI_INFO_NULL, &part);
    MPI_Comm_size(part, &members);
    MPI_Comm_free(&part);
    return members;
}

static void each_part_of_the_hardware_holds_the_one_before(void) {
    int types[] = {OMPI_COMM_TYPE_HWTHREAD, OMPI_COMM_TYPE_CORE,  OMPI_COMM_TYPE_L1CACHE, OMPI_COMM_TYPE_L2CACHE,
                   OMPI_COMM_TYPE_L3CACHE,  OMPI_COMM_TYPE_BOARD, OMPI_COMM_TYPE_HOST,    OMPI_COMM_TYPE_CLUSTER};
    for (int i = 1; i < 8; i++) CHECK(size_of_split(types[i - 1]) <= size_of_split(types[i]));
    CHECK(size_of_split(OMPI_COMM_TYPE_HWTHREAD) == 1 && size_of_split(OMPI_COMM_TYPE_HOST) == size);
    CHECK(size_of_split(OMPI_COMM_TYPE_CORE) <= size_of_split(OMPI_COMM_TYPE_SOCKET));
    CHECK(size_of_split(OMPI_COMM_TYPE_CORE) <= size_of_split(OMPI_COMM_TYPE_NUMA));
}

MAIN(MPI_THREAD_SINGLE, CASE(each_part_of_the_hardware_holds_the_one_before))
