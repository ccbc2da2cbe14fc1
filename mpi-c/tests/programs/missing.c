/* Calls missing functions twice each, and lets their errors pass. */
#include "check.h"

static void ignore(MPI_Comm *comm, int *code, ...) { (void)comm, (void)code; }

int main(void) {
    MPI_Errhandler handler;
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm comm;
    start(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 2; i++) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Comm_create_errhandler(ignore, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    for (int i = 0; i < 2; i++) MPI_Comm_accept("port", MPI_INFO_NULL, 0, WORLD, &comm);
    return MPI_Finalize();
}
