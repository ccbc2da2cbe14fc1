/* The timed cases of docs/performance.md, in plain MPI, so that one source serves every library.
 * Usage: cases NAME:BYTES...    Rank 0 prints "NAME:BYTES VALUE" for each; lower is better. */
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW = 64, DEPTH = 10000, THREADS = 4, STRIDE = 16, BATCHES = 5, PAGE = 4096 };
static const double BATCH_SECONDS = 0.005;

/* What one thread sends and receives. */
struct lane {
    MPI_Comm comm;
    int tag, bytes;
    unsigned char *out, *in, stamp;
    long steps;
    MPI_Datatype column;
    const struct test *test;
};

struct test {
    const char *name;
    void (*step)(struct lane *);
    /* The value that byte `at` of `in` has after a step on patterned data, or -1 for any. */
    int (*expected)(const struct lane *, size_t at);
    enum { ONE, PER_WINDOW, PER_RANK, PER_STRIDE, PER_DEPTH } blocks;
    int operations;
    enum { SINGLE, LOCKED, SHARED_COMM, OWN_COMMS } threading;
};

static int rank, size;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "cases: rank %d: %s is wrong\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static unsigned char pattern(int from, size_t at) {
    return (unsigned char)((at * UINT64_C(0x9e3779b97f4a7c15) >> 56) + 3 * from + 1);
}

/* Steps. Senders rewrite part of each message, so that no cache line stays shared between steps. */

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

static int from_partner(const struct lane *l, size_t at) { return (void)l, pattern(!rank, at); }
static int from_first(const struct lane *l, size_t at) { return (void)l, rank ? pattern(0, at) : -1; }
static int gathered(const struct lane *l, size_t at) { return pattern(at / l->bytes, at % l->bytes); }

static int transposed(const struct lane *l, size_t at) {
    return pattern(at / l->bytes, (size_t)rank * l->bytes + at % l->bytes);
}

static int in_column(const struct lane *l, size_t at) {
    return at / sizeof(double) % STRIDE ? 0 : from_partner(l, at);
}

static const struct test TESTS[] = {
    {"latency", latency, from_partner, ONE, 2, SINGLE},
    {"stream", stream, from_first, PER_WINDOW, WINDOW, SINGLE},
    {"halo", halo, NULL, ONE, 1, SINGLE},
    {"strided", strided, in_column, PER_STRIDE, 2, SINGLE},
    {"posted", posted, from_first, PER_DEPTH, DEPTH, SINGLE},
    {"unexpected", unexpected, from_first, PER_DEPTH, DEPTH, SINGLE},
    {"barrier", barrier, NULL, ONE, 1, SINGLE},
    {"allreduce", allreduce, NULL, ONE, 1, SINGLE},
    {"allgather", allgather, gathered, PER_RANK, 1, SINGLE},
    {"alltoall", alltoall, transposed, PER_RANK, 1, SINGLE},
    {"split", split, NULL, ONE, 1, SINGLE},
    {"multiple_latency", latency, from_partner, ONE, 2, LOCKED},
    {"multiple_stream", stream, from_first, PER_WINDOW, WINDOW, LOCKED},
    {"threads_one_comm", stream, from_first, PER_WINDOW, WINDOW * THREADS, SHARED_COMM},
    {"threads_own_comms", stream, from_first, PER_WINDOW, WINDOW * THREADS, OWN_COMMS},
};

static size_t span(const struct lane *l) {
    const size_t blocks[] = {1, WINDOW, size, STRIDE, DEPTH};
    return blocks[l->test->blocks] * l->bytes;
}

static struct lane open_lane(const struct test *test, int bytes, int tag) {
    struct lane l = {.comm = MPI_COMM_WORLD, .tag = tag, .bytes = bytes, .test = test};
    size_t room = (span(&l) / PAGE + 1) * PAGE;
    l.out = aligned_alloc(PAGE, room), l.in = aligned_alloc(PAGE, room);
    require(l.out && l.in, "the amount of memory");
    if (test->threading == OWN_COMMS) MPI_Comm_dup(MPI_COMM_WORLD, &l.comm);
    MPI_Type_vector(bytes / (int)sizeof(double), 1, STRIDE, MPI_DOUBLE, &l.column);
    MPI_Type_commit(&l.column);
    return l;
}

static void close_lane(struct lane *l) {
    if (l->test->threading == OWN_COMMS) MPI_Comm_free(&l->comm);
    MPI_Type_free(&l->column);
    free(l->out), free(l->in);
}

/* One untimed step, after which every byte is checked. */
static void check(struct lane *l) {
    size_t bytes = span(l), terms = l->test->step == allreduce ? bytes / sizeof(double) : 0;
    memset(l->in, 0, bytes);
    for (size_t at = 0; at < bytes; at++) l->out[at] = pattern(rank, at);
    for (size_t at = 0; at < terms; at++) ((double *)l->out)[at] = (double)at * (rank + 1);
    l->test->step(l);
    for (size_t at = 0; at + 1 < terms; at++)
        require(((double *)l->in)[at] == (double)at * size * (size + 1) / 2, "a sum");
    for (size_t at = 0; l->test->expected && at < bytes; at++) {
        int expected = l->test->expected(l, at);
        require(expected < 0 || expected == l->in[at], l->test->name);
    }
}

static void *repeat(void *lane) {
    struct lane *l = lane;
    for (long left = l->steps; left > 0; left--) l->test->step(l);
    return NULL;
}

/* The slowest rank's seconds for `steps` steps in each lane. */
static double time_batch(struct lane *lanes, int count, long steps) {
    pthread_t threads[THREADS];
    for (int n = 0; n < count; n++) lanes[n].steps = steps;
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    for (int n = 1; n < count; n++) require(!pthread_create(threads + n, NULL, repeat, lanes + n), "a thread");
    repeat(lanes);
    for (int n = 1; n < count; n++) pthread_join(threads[n], NULL);
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

/* Microseconds an operation, in the median batch. */
static double measure(const struct test *test, int bytes) {
    struct lane lanes[THREADS];
    int count = test->threading >= SHARED_COMM ? THREADS : 1;
    for (int n = 0; n < count; n++) lanes[n] = open_lane(test, bytes, n), check(lanes + n);

    /* Threads that share a core need many time slices to meet, and the first steps warm up. */
    double enough = count > 1 ? 10 * BATCH_SECONDS : BATCH_SECONDS, sorted[BATCHES];
    long steps = 1;
    time_batch(lanes, count, steps);
    while (time_batch(lanes, count, steps) < enough) steps *= 2;
    for (int done = 0; done < BATCHES; done++) {
        double seconds = time_batch(lanes, count, steps);
        int at = done;
        for (; at > 0 && sorted[at - 1] > seconds; at--) sorted[at] = sorted[at - 1];
        sorted[at] = seconds;
    }
    for (int n = 0; n < count; n++) close_lane(lanes + n);
    return sorted[BATCHES / 2] * 1e6 / steps / test->operations;
}

static const struct test *find(const char *argument) {
    size_t len = strcspn(argument, ":");
    for (size_t n = 0; n < sizeof TESTS / sizeof *TESTS; n++)
        if (strlen(TESTS[n].name) == len && !strncmp(TESTS[n].name, argument, len)) return TESTS + n;
    return NULL;
}

/* The mean proportional set size in MiB, after all ranks have exchanged messages many times. */
static double memory(int bytes) {
    struct lane l = open_lane(find("alltoall"), bytes, 0);
    check(&l);
    time_batch(&l, 1, 20);
    double kibibytes = 0;
    char line[200];
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, "Pss:", 4)) kibibytes = atof(line + 4);
    require(kibibytes > 0 && !fclose(file), "smaps_rollup");
    MPI_Allreduce(MPI_IN_PLACE, &kibibytes, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    close_lane(&l);
    return kibibytes / 1024 / size;
}

int main(int argc, char **argv) {
    int level = MPI_THREAD_SINGLE, provided, everyone = 1;
    for (int n = 1; n < argc; n++)
        if (find(argv[n]) && find(argv[n])->threading != SINGLE) level = MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    require(provided >= level, "the thread level");
    MPI_Allreduce(MPI_IN_PLACE, &everyone, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    require(everyone == size, "the first sum");

    for (int n = 1; n < argc; n++) {
        const struct test *test = find(argv[n]);
        const char *colon = strchr(argv[n], ':');
        require(colon && (test || !strncmp(argv[n], "memory:", 7)), argv[n]);
        double value = test ? measure(test, atoi(colon + 1)) : memory(atoi(colon + 1));
        if (rank == 0) printf("%s %.6g\n", argv[n], value);
    }
    return MPI_Finalize();
}
