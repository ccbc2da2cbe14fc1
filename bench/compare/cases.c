/* The classic microbenchmarks. */
#include "harness.h"

/* Senders rewrite part of each message, so that no cache line stays shared between steps. */
static void touch(struct lane *l, size_t bytes) {
    volatile unsigned char *out = l->out;
    out[0] = out[0], out[bytes - 1] = out[bytes - 1];
}

static void there_and_back(struct lane *l, int count, MPI_Datatype type) {
    if (rank == 0) {
        MPI_Send(l->out, count, type, 1, l->tag, l->comm);
        MPI_Recv(l->in, count, type, 1, l->tag, l->comm, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(l->in, count, type, 0, l->tag, l->comm, MPI_STATUS_IGNORE);
        MPI_Send(l->out, count, type, 0, l->tag, l->comm);
    }
}

static void latency(struct lane *l) {
    touch(l, l->bytes);
    there_and_back(l, l->bytes, MPI_BYTE);
}

static void strided(struct lane *l) { there_and_back(l, 1, l->column); }

static void stream(struct lane *l) {
    MPI_Request window[WINDOW];
    for (size_t n = 0; n < WINDOW; n++)
        if (rank == 0) MPI_Isend(l->out + n * l->bytes, l->bytes, MPI_BYTE, 1, l->tag, l->comm, window + n);
        else MPI_Irecv(l->in + n * l->bytes, l->bytes, MPI_BYTE, 0, l->tag, l->comm, window + n);
    MPI_Waitall(WINDOW, window, MPI_STATUSES_IGNORE);
    if (rank == 1) MPI_Send(NULL, 0, MPI_BYTE, 0, l->tag, l->comm);
    else MPI_Recv(NULL, 0, MPI_BYTE, 1, l->tag, l->comm, MPI_STATUS_IGNORE);
}

/* Writes all that it sends and reads all that it gets, as a solver does. */
static void halo(struct lane *l) {
    memset(l->out, ++l->stamp, l->bytes);
    MPI_Sendrecv(l->out, l->bytes, MPI_BYTE, !rank, l->tag, l->in, l->bytes, MPI_BYTE, !rank, l->tag,
                 l->comm, MPI_STATUS_IGNORE);
    require(!memcmp(l->in, l->out, l->bytes), "a halo");
}

static MPI_Request queue[DEPTH];

/* Each message matches the receive at the far end of the queue. */
static void posted(struct lane *l) {
    for (int tag = 0; rank == 1 && tag < DEPTH; tag++)
        MPI_Irecv(l->in + (size_t)tag * l->bytes, l->bytes, MPI_BYTE, 0, tag, l->comm, queue + tag);
    MPI_Barrier(l->comm);
    if (rank == 1) MPI_Waitall(DEPTH, queue, MPI_STATUSES_IGNORE);
    for (int tag = DEPTH; rank == 0 && tag-- > 0;)
        MPI_Send(l->out + (size_t)tag * l->bytes, l->bytes, MPI_BYTE, 1, tag, l->comm);
}

/* Each receive, from any source, matches the message at the far end of the queue. */
static void unexpected(struct lane *l) {
    for (int tag = 0; rank == 0 && tag < DEPTH; tag++)
        MPI_Isend(l->out + (size_t)tag * l->bytes, l->bytes, MPI_BYTE, 1, tag, l->comm, queue + tag);
    MPI_Barrier(l->comm);
    if (rank == 0) MPI_Waitall(DEPTH, queue, MPI_STATUSES_IGNORE);
    for (int tag = DEPTH; rank == 1 && tag-- > 0;)
        MPI_Recv(l->in + (size_t)tag * l->bytes, l->bytes, MPI_BYTE, MPI_ANY_SOURCE, tag, l->comm,
                 MPI_STATUS_IGNORE);
}

static void barrier(struct lane *l) { MPI_Barrier(l->comm); }

/* Fills the terms, and checks every sum once. */
static void open_allreduce(struct lane *l) {
    int count = l->bytes / (int)sizeof(double);
    double *terms = (double *)l->out, *sums = (double *)l->in;
    for (int at = 0; at < count; at++) terms[at] = (double)at * (rank + 1);
    MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, l->comm);
    for (int at = 0; at < count; at++) require(sums[at] == (double)at * size * (size + 1) / 2, "a sum");
}

static void allreduce(struct lane *l) {
    int count = l->bytes / (int)sizeof(double);
    double *terms = (double *)l->out, *sums = (double *)l->in;
    terms[count - 1] = ++l->stamp;
    MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, l->comm);
    require(sums[count - 1] == l->stamp * size, "a sum");
}

static void allgather(struct lane *l) {
    touch(l, l->bytes);
    MPI_Allgather(l->out, l->bytes, MPI_BYTE, l->in, l->bytes, MPI_BYTE, l->comm);
}

static void alltoall(struct lane *l) {
    MPI_Alltoall(l->out, l->bytes, MPI_BYTE, l->in, l->bytes, MPI_BYTE, l->comm);
}

static void split(struct lane *l) {
    MPI_Comm mirror;
    int place;
    MPI_Comm_split(l->comm, 0, size - rank, &mirror);
    MPI_Comm_rank(mirror, &place);
    require(place + rank + 1 == size, "a split");
    MPI_Comm_free(&mirror);
}

static int gathered(const struct lane *l, size_t at) { return pattern(at / l->bytes, at % l->bytes); }

static int transposed(const struct lane *l, size_t at) {
    return pattern(at / l->bytes, (size_t)rank * l->bytes + at % l->bytes);
}

static int in_column(const struct lane *l, size_t at) {
    return at / sizeof(double) % STRIDE ? 0 : from_partner(l, at);
}

const struct test TESTS[] = {
    {"latency", latency, from_partner, ONE, 2, SINGLE},
    {"stream", stream, from_first, PER_WINDOW, WINDOW, SINGLE},
    {"halo", halo, NULL, ONE, 1, SINGLE},
    {"strided", strided, in_column, PER_STRIDE, 2, SINGLE},
    {"posted", posted, from_first, PER_DEPTH, DEPTH, SINGLE},
    {"unexpected", unexpected, from_first, PER_DEPTH, DEPTH, SINGLE},
    {"barrier", barrier, NULL, ONE, 1, SINGLE},
    {"allreduce", allreduce, NULL, ONE, 1, SINGLE, open_allreduce},
    {"allgather", allgather, gathered, PER_RANK, 1, SINGLE},
    {"alltoall", alltoall, transposed, PER_RANK, 1, SINGLE},
    {"memory", alltoall, transposed, PER_RANK, 1, SINGLE},
    {"split", split, NULL, ONE, 1, SINGLE},
    {"multiple_latency", latency, from_partner, ONE, 2, LOCKED},
    {"multiple_stream", stream, from_first, PER_WINDOW, WINDOW, LOCKED},
    {"threads_one_comm", stream, from_first, PER_WINDOW, WINDOW * THREADS, SHARED_COMM},
    {"threads_own_comms", stream, from_first, PER_WINDOW, WINDOW * THREADS, OWN_COMMS},
    {NULL},
};
