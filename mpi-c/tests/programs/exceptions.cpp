// An exception that leaves a callback reaches the program's caller, and MPI goes on working.
#include "check.h"

#define THROWS(value, call)                        \
    do {                                           \
        int caught = 0;                            \
        try { call; } catch (int it) { caught = it; } \
        CHECK(caught == (value));                  \
    } while (0)

enum { THROWN = 1234 };
static bool is_armed;

static int maybe_throw() {
    if (is_armed) throw int(THROWN);
    return MPI_SUCCESS;
}

static void messages_still_flow() {
    int word = -1, sum = 0, one = 1;
    MPI_Sendrecv(&rank, 1, MPI_INT, right, 0, &word, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(word == left && sum == size);
}

static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }

static void from_an_error_handler() {
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Comm comm = WORLD;
    int words[2] = {0, 0};
    MPI_Comm_create_errhandler(throw_code, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    THROWS(MPI_ERR_RANK, MPI_Send(words, 1, MPI_INT, size, 0, WORLD));
    THROWS(MPI_ERR_OTHER, MPI_Comm_call_errhandler(WORLD, MPI_ERR_OTHER));
    THROWS(MPI_ERR_TOPOLOGY, MPI_Cart_sub(WORLD, words, &comm));
    CHECK(comm == MPI_COMM_NULL);
    MPI_Irecv(&words[0], 1, MPI_INT, left, 0, WORLD, &request);
    MPI_Send("8 bytes", 2, MPI_INT, right, 0, WORLD);
    THROWS(MPI_ERR_TRUNCATE, MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    messages_still_flow();
}

static int copy(MPI_Comm, int, void *, void *, void *, int *flag) { return *flag = 0, maybe_throw(); }

static int forget(MPI_Comm, int, void *, void *) { return maybe_throw(); }

static void from_an_attribute_s_callbacks() {
    MPI_Comm comm, duplicate;
    int key, found, *value;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_keyval(copy, forget, &key, nullptr);
    MPI_Comm_set_attr(comm, key, &key);
    is_armed = true;
    THROWS(THROWN, MPI_Comm_dup(comm, &duplicate));
    THROWS(THROWN, MPI_Comm_delete_attr(comm, key));
    THROWS(THROWN, MPI_Comm_free(&comm));
    is_armed = false;
    MPI_Comm_get_attr(comm, key, &value, &found);
    CHECK(found && value == &key);
    MPI_Comm_dup(comm, &duplicate);
    MPI_Comm_free(&duplicate), MPI_Comm_free(&comm), MPI_Comm_free_keyval(&key);
    messages_still_flow();
}

static void combine(void *, void *, int *, MPI_Datatype *) { maybe_throw(); }

// On two ranks, each has sent its operand before it combines.
static void from_a_reduction() {
    MPI_Op op;
    int in = 1, out = 2;
    MPI_Op_create(combine, 1, &op);
    is_armed = true;
    THROWS(THROWN, MPI_Reduce_local(&in, &out, 1, MPI_INT, op));
    THROWS(THROWN, MPI_Allreduce(&in, &out, 1, MPI_INT, op, WORLD));
    is_armed = false;
    MPI_Op_free(&op);
    messages_still_flow();
}

// This ends the job.
static void from_a_nonblocking_reduction() {
    MPI_Op op;
    MPI_Request request;
    int in = 1, out = 2;
    MPI_Op_create(combine, 1, &op);
    is_armed = true;
    THROWS(THROWN, (MPI_Iallreduce(&in, &out, 1, MPI_INT, op, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE)));
}

static int query(void *, MPI_Status *) { return maybe_throw(); }

static int cancel(void *, int) { return maybe_throw(); }

static void from_a_generalized_request() {
    MPI_Request request;
    MPI_Grequest_start(query, nullptr, cancel, nullptr, &request);
    is_armed = true;
    THROWS(THROWN, MPI_Cancel(&request));
    MPI_Grequest_complete(request);
    THROWS(THROWN, MPI_Wait(&request, MPI_STATUS_IGNORE));
    is_armed = false;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(request == MPI_REQUEST_NULL);
    messages_still_flow();
}

int main(int argc, char **argv) {
    const test_case cases[] = {CASE(from_an_error_handler), CASE(from_an_attribute_s_callbacks), CASE(from_a_reduction),
                               CASE(from_a_generalized_request)};
    if (argc == 1 || strcmp(argv[1], "nonblocking")) return run(argc, argv, MPI_THREAD_MULTIPLE, cases, LENGTH(cases));
    printf("not flushed yet");
    start(MPI_THREAD_SINGLE);
    from_a_nonblocking_reduction();
    return MPI_Finalize();
}
