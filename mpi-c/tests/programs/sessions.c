/* Sessions before, during and after the time between MPI_Init and MPI_Finalize. With an argument, rank 1 exits with
 * one open. */
#include "check.h"
#include <unistd.h>

static int raised;

static void note(MPI_Session *session, int *code, ...) { (void)session, raised = *code; }

static void use_a_session(int leaves_early) {
    MPI_Session session;
    MPI_Errhandler handler;
    MPI_Group group;
    MPI_Comm comm;
    int one = 1, total, from, room;
    void *buffer;
    MPI_Session_create_errhandler(note, &handler);
    MPI_Session_init(MPI_INFO_NULL, handler, &session);
    MPI_Errhandler_free(&handler);
    CHECK(MPI_Group_from_session_pset(session, "mpi://NONE", &group) == MPI_ERR_ARG && raised == MPI_ERR_ARG);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &size);
    if (leaves_early && rank == 1) exit(0);
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(&rank, 1, MPI_INT, (rank + 1) % size, 0, comm);
    MPI_Recv(&from, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    MPI_Session_detach_buffer(session, &buffer, &room);
    MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, comm);
    CHECK(total == size && (from + 1) % size == rank);
    MPI_Group_free(&group), MPI_Comm_free(&comm), MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
}

static void finalize_with_a_freed_send(void) {
    static char out[1 << 22], in[1 << 22];
    MPI_Request request;
    memset(out, 1, sizeof out);
    MPI_Isend(out, sizeof out, MPI_CHAR, right, 0, WORLD, &request);
    MPI_Request_free(&request);
    usleep(50000 * rank);
    MPI_Recv(in, sizeof in, MPI_CHAR, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(!memchr(in, 0, sizeof in));
    MPI_Finalize();
    memset(out, 0, sizeof out);
}

static MPI_Session last;

static void end_the_last(void) { MPI_Session_finalize(&last); }

int main(int argc, char **argv) {
    int flag;
    (void)argv;
    if (argc == 1) atexit(end_the_last);
    use_a_session(argc > 1), use_a_session(0);
    MPI_Initialized(&flag);
    CHECK(!flag);
    start(MPI_THREAD_FUNNELED);
    use_a_session(0);
    finalize_with_a_freed_send();
    MPI_Finalized(&flag);
    CHECK(flag);
    use_a_session(0);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &last);
    if (rank == 0) puts("sessions ok");
    return 0;
}
