/* The eigenvalues of a second difference, by both of ELPA's solvers. Columns are dealt to the ranks in blocks. */
#include <elpa/elpa.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ORDER = 192, BLOCK = 16 };

int main(void) {
    int rank, size, error = 0, provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    int columns = ORDER / size;
    if (elpa_init(ELPA_API_VERSION) != ELPA_OK) return 1;
    for (int solver = ELPA_SOLVER_1STAGE; solver <= ELPA_SOLVER_2STAGE; solver++) {
        double *matrix = calloc(2 * ORDER * columns, sizeof *matrix), values[ORDER];
        for (int local = 0; local < columns; local++) {
            int column = (local / BLOCK * size + rank) * BLOCK + local % BLOCK;
            for (int row = 0; row < ORDER; row++) matrix[local * ORDER + row] = row == column ? 2 : -(abs(row - column) == 1);
        }
        elpa_t elpa = elpa_allocate(&error);
        const char *names[] = {"na", "nev", "local_nrows", "local_ncols", "nblk", "mpi_comm_parent", "process_row", "process_col"};
        int settings[] = {ORDER, ORDER, ORDER, columns, BLOCK, MPI_Comm_c2f(MPI_COMM_WORLD), 0, rank};
        for (int i = 0; i < 8; i++) elpa_set_integer(elpa, names[i], settings[i], &error);
        if (elpa_setup(elpa) != ELPA_OK) return 1;
        elpa_set_integer(elpa, "solver", solver, &error);
        elpa_eigenvectors(elpa, matrix, values, matrix + ORDER * columns, &error);
        if (error != ELPA_OK) return 1;
        if (rank == 0) printf("eigenvalues: %.10f %.10f %.10f\n", values[0], values[ORDER / 2], values[ORDER - 1]);
        elpa_deallocate(elpa, &error);
        free(matrix);
    }
    elpa_uninit(&error);
    return MPI_Finalize();
}
