/* The nanoseconds of two calls that move nothing between processes, as the least of many batches. Built for each
 * binary interface, it shows what that interface adds. */
#include <mpi.h>
#include <stdio.h>

enum { CALLS = 10000, BATCHES = 500 };

int main(int argc, char **argv) {
    double least[2] = {1, 1}, out = 0, in;
    int rank;
    MPI_Init(&argc, &argv);
    for (int batch = 0; batch < 2 * BATCHES; batch++) {
        double start = MPI_Wtime();
        for (int i = 0; i < CALLS; i++)
            if (batch % 2) MPI_Sendrecv(&out, 1, MPI_DOUBLE, 0, 0, &in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
            else MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        double each = (MPI_Wtime() - start) / CALLS;
        if (each < least[batch % 2]) least[batch % 2] = each;
    }
    printf("MPI_Comm_rank %.1f ns, MPI_Sendrecv %.1f ns\n", 1e9 * least[0], 1e9 * least[1]);
    return MPI_Finalize();
}
