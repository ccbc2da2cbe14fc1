/* Macros whose values differ between MPIs, and which mpi-sys does not export. */
#include <mpi.h>

const MPI_Datatype GENERATOR_2INT = MPI_2INT;
const MPI_Op GENERATOR_MINLOC = MPI_MINLOC;
const MPI_Op GENERATOR_MAXLOC = MPI_MAXLOC;
void *const GENERATOR_IN_PLACE = MPI_IN_PLACE;
