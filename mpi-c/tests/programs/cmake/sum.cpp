#include <iostream>
#include <mpi.h>

int main() {
    int rank, size, count = 1;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0 && count == size) std::cout << "sum ok\n";
    return MPI_Finalize();
}
