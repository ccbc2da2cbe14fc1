/* Times the cases of one program of docs/performance.md, in plain MPI, so that one source serves every library.
 * Usage: PROGRAM NAME:BYTES...    Rank 0 prints "NAME:BYTES VALUE HOP" for each batch; lower is better.
 *
 * HOP is the microseconds that a bare cache line took between the two ranks around that batch. It is 0 where it
 * is not measured, and -1 if it changed meanwhile. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { WINDOW = 64, DEPTH = 10000, THREADS = 4, STRIDE = 16, BATCHES = 5, PAGE = 4096 };
static const double BATCH_SECONDS = 0.005;

/* What one thread sends and receives. */
struct lane {
    MPI_Comm comm;
    int tag, bytes;
    unsigned char *out, *in, stamp;
    long steps;
    /* What a step of a case that times itself has taken. */
    double seconds;
    MPI_Datatype column;
    const struct test *test;
};

struct test {
    const char *name;
    void (*step)(struct lane *);
    /* The value that byte `at` of `in` has after a step on patterned data, or -1 for any. */
    int (*expected)(const struct lane *, size_t at);
    enum { ONE, PER_WINDOW, PER_RANK, PER_STRIDE, PER_DEPTH } blocks;
    /* The operations in a step, or 0 if a step times the part of itself that matters. */
    int operations;
    enum { SINGLE, LOCKED, SHARED_COMM, OWN_COMMS } threading;
    /* Run before the first step and after the last, if there are any. */
    void (*open)(struct lane *), (*close)(struct lane *);
};

/* The program's cases. The last has no name. */
extern const struct test TESTS[];

static int rank, size;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s is wrong\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static unsigned char pattern(int from, size_t at) {
    return (unsigned char)((at * UINT64_C(0x9e3779b97f4a7c15) >> 56) + 3 * from + 1);
}

static inline int from_partner(const struct lane *l, size_t at) { return (void)l, pattern(!rank, at); }
static inline int from_first(const struct lane *l, size_t at) { return (void)l, rank ? pattern(0, at) : -1; }

/* A clock that all ranks of a host share. */
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static inline void compute_for(double seconds) {
    double end = now() + seconds;
    while (now() < end) continue;
}

static size_t span(const struct lane *l) {
    const size_t blocks[] = {1, WINDOW, size, STRIDE, DEPTH};
    return blocks[l->test->blocks] * l->bytes;
}

static struct lane open_lane(const struct test *test, int bytes, int tag) {
    struct lane l = {.comm = MPI_COMM_WORLD, .tag = tag, .bytes = bytes, .test = test};
    size_t room = (span(&l) / PAGE + 1) * PAGE;
    l.out = aligned_alloc(PAGE, room), l.in = aligned_alloc(PAGE, room);
    require(l.out && l.in, "the amount of memory");
    memset(l.in, 0, room);
    for (size_t at = 0; at < room; at++) l.out[at] = pattern(rank, at);
    if (test->threading == OWN_COMMS) MPI_Comm_dup(MPI_COMM_WORLD, &l.comm);
    MPI_Type_vector(bytes / (int)sizeof(double), 1, STRIDE, MPI_DOUBLE, &l.column);
    MPI_Type_commit(&l.column);
    if (test->open) test->open(&l);
    return l;
}

static void close_lane(struct lane *l) {
    if (l->test->close) l->test->close(l);
    if (l->test->threading == OWN_COMMS) MPI_Comm_free(&l->comm);
    MPI_Type_free(&l->column);
    free(l->out), free(l->in);
}

/* One untimed step, after which every byte is checked. */
static void check(struct lane *l) {
    l->test->step(l);
    for (size_t at = 0; l->test->expected && at < span(l); at++) {
        int expected = l->test->expected(l, at);
        require(expected < 0 || expected == l->in[at], l->test->name);
    }
}

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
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
    double start = now();
    for (int n = 1; n < count; n++) require(!pthread_create(threads + n, NULL, repeat, lanes + n), "a thread");
    repeat(lanes);
    for (int n = 1; n < count; n++) pthread_join(threads[n], NULL);
    return slowest(now() - start);
}

/* The median of a few steps that time themselves. */
static double time_parts(struct lane *l) {
    double sorted[BATCHES];
    for (int done = 0; done < BATCHES; done++) {
        MPI_Barrier(MPI_COMM_WORLD);
        l->seconds = 0;
        l->test->step(l);
        double seconds = slowest(l->seconds);
        int at = done;
        for (; at > 0 && sorted[at - 1] > seconds; at--) sorted[at] = sorted[at - 1];
        sorted[at] = seconds;
    }
    return sorted[BATCHES / 2];
}

static atomic_uint *map_counter(void) {
    char name[40];
    sprintf(name, "/oxmpi-bench-%ld", (long)getpid());
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    require(file >= 0 && !ftruncate(file, PAGE), "the shared counter");
    void *counter = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(counter != MAP_FAILED && !close(file), "the shared counter");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) shm_unlink(name);
    return counter;
}

/* Two ranks count in turns. The quickest stretch is one that no interrupt fell in. */
static double hop(void) {
    enum { STRETCHES = 4, TURNS = 256 };
    static atomic_uint *counter;
    static unsigned count;
    if (size != 2) return 0;
    if (!counter) counter = map_counter(), count = rank;
    double least = 1;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int stretch = 0; stretch < STRETCHES; stretch++) {
        double start = now();
        for (int turn = 0; turn < TURNS; turn++, count += 2) {
            while (atomic_load_explicit(counter, memory_order_relaxed) != count) continue;
            atomic_store_explicit(counter, count + 1, memory_order_relaxed);
        }
        double seconds = now() - start;
        if (seconds < least) least = seconds;
    }
    return least * 1e6 / (2 * TURNS);
}

/* Prints the microseconds of an operation in each batch. */
static void measure(const char *argument, const struct test *test, int bytes) {
    struct lane lanes[THREADS];
    int count = test->threading >= SHARED_COMM ? THREADS : 1;
    for (int n = 0; n < count; n++) lanes[n] = open_lane(test, bytes, n), check(lanes + n);

    /* Threads that share a core need many time slices to meet, and the first steps warm up. */
    double enough = count > 1 ? 10 * BATCH_SECONDS : BATCH_SECONDS;
    long steps = 1;
    time_batch(lanes, count, steps);
    while (test->operations && time_batch(lanes, count, steps) < enough) steps *= 2;
    for (int done = 0; done < BATCHES; done++) {
        double before = hop();
        double seconds = test->operations ? time_batch(lanes, count, steps) / steps / test->operations : time_parts(lanes);
        double after = hop();
        int is_steady = before <= 1.5 * after && after <= 1.5 * before;
        if (rank == 0) printf("%s %.6g %.3g\n", argument, seconds * 1e6, is_steady ? (before + after) / 2 : -1);
    }
    for (int n = 0; n < count; n++) close_lane(lanes + n);
}

static const struct test *find(const char *argument) {
    size_t len = strcspn(argument, ":");
    for (const struct test *test = TESTS; test->name; test++)
        if (strlen(test->name) == len && !strncmp(test->name, argument, len)) return test;
    return NULL;
}

/* Prints the mean proportional set size in MiB, after many steps of the case. */
static void weigh(const char *argument, const struct test *test, int bytes) {
    struct lane l = open_lane(test, bytes, 0);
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
    if (rank == 0) printf("%s %.6g 0\n", argument, kibibytes / 1024 / size);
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
        require(colon && test, argv[n]);
        (strcmp(test->name, "memory") ? measure : weigh)(argv[n], test, atoi(colon + 1));
    }
    return MPI_Finalize();
}
