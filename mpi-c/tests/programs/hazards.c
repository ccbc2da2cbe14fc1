/* Legal programs that strain an MPI where others have broken. They need two ranks or more.
 * With TEST_FULL set they take their full sizes, and `huge` then needs 9 GiB of memory. */
#include "check.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct {
    long serial, sender, filling[103];
} Letter;

static long scaled(long quick, long full) { return getenv("TEST_FULL") ? full : quick; }

/* Both ends of every pair speak first, and reuse the buffer as soon as the send returns. */
static void storm(void) {
    for (int step = 0; step < size; step++) {
        int to = (rank + step) % size, pair = rank * size + to;
        MPI_Send(&pair, 1, MPI_INT, to, 0, WORLD);
    }
    for (int heard = 0, pair; heard < size; heard++) {
        MPI_Status status;
        MPI_Recv(&pair, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        CHECK(pair == status.MPI_SOURCE * size + rank);
    }
}

/* A communicator is used at once, while one of its members may still be making it. */
static void early(void) {
    for (int turn = 0; turn < scaled(10, 60); turn++) {
        MPI_Comm turned;
        int heard = -1, place = (rank + turn) % size;
        if (place == 0) usleep(500);
        MPI_Comm_split(WORLD, 0, place, &turned);
        MPI_Sendrecv(&rank, 1, MPI_INT, (place + 1) % size, turn, &heard, 1, MPI_INT, MPI_ANY_SOURCE,
                     MPI_ANY_TAG, turned, MPI_STATUS_IGNORE);
        CHECK(heard == left);
        MPI_Comm_free(&turned);
    }
}

/* The receiver wants the messages in the opposite order, so it must hold them all. */
static void flood(void) {
    int each = scaled(3000, 25000);
    Letter *letters = calloc(each, sizeof *letters);
    MPI_Request *sends = calloc(each, sizeof *sends);
    for (int tag = 0; rank > 0 && tag < each; tag++) {
        letters[tag] = (Letter){.serial = tag, .sender = rank};
        MPI_Isend(&letters[tag], sizeof(Letter), MPI_BYTE, 0, tag, WORLD, &sends[tag]);
    }
    MPI_Waitall(rank > 0 ? each : 0, sends, MPI_STATUSES_IGNORE);
    for (int tag = each - 1; rank == 0 && tag >= 0; tag--)
        for (int from = 1; from < size; from++) {
            MPI_Recv(letters, sizeof(Letter), MPI_BYTE, from, tag, WORLD, MPI_STATUS_IGNORE);
            CHECK(letters->serial == tag && letters->sender == from);
        }
    free(letters), free(sends);
}

static long peak_mebibytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

/* A receiver that makes progress but takes nothing holds its senders back, in bounded memory. */
static void runaway(void) {
    long each = scaled(20000, 2000000) / (size - 1), before = peak_mebibytes();
    Letter letter = {.sender = rank};
    if (rank > 0) {
        for (; letter.serial < each; letter.serial++) MPI_Send(&letter, sizeof letter, MPI_BYTE, 0, 0, WORLD);
        return;
    }
    double end = MPI_Wtime() + scaled(200, 3000) / 1e3;
    for (int found = 0; MPI_Wtime() < end; CHECK(!found))
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE);
    for (long serial = 0; serial < each; serial++)
        for (int from = 1; from < size; from++) {
            MPI_Recv(&letter, sizeof letter, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(letter.serial == serial && letter.sender == from);
        }
    CHECK(peak_mebibytes() - before < 400);
}

/* The pages behind a buffer change between transfers, in each way that Linux offers. */
static void *change_pages(void *comm) {
    enum { WORDS = 1 << 16, BYTES = 2 * WORDS * sizeof(long), KIND = MAP_PRIVATE | MAP_ANONYMOUS };
    long *out = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, KIND, -1, 0);
    for (long turn = 0; turn < scaled(8, 32); turn++) {
        long *in = out + WORDS;
        for (long i = 0; i < WORDS; i++) out[i] = turn << 40 | i << 10 | rank;
        MPI_Sendrecv(out, WORDS, MPI_LONG, right, 0, in, WORDS, MPI_LONG, left, 0, *(MPI_Comm *)comm,
                     MPI_STATUS_IGNORE);
        for (long i = 0; i < WORDS; i++) CHECK(in[i] == (turn << 40 | i << 10 | left));
        switch (turn % 4) {
        case 0: CHECK(madvise(out, BYTES, MADV_DONTNEED) == 0); break;
        case 1: out = mmap(out, BYTES, PROT_READ | PROT_WRITE, KIND | MAP_FIXED, -1, 0); break;
        case 2: munmap(out, BYTES), out = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, KIND, -1, 0); break;
        default:
            out = mremap(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, KIND, -1, 0), BYTES, BYTES,
                         MREMAP_MAYMOVE | MREMAP_FIXED, out);
        }
        CHECK(out != MAP_FAILED);
    }
    munmap(out, BYTES);
    return NULL;
}

static void remap(void) {
    MPI_Comm mine = WORLD, other;
    pthread_t thread;
    MPI_Comm_dup(WORLD, &other);
    pthread_create(&thread, NULL, change_pages, &other);
    change_pages(&mine);
    pthread_join(thread, NULL);
    MPI_Comm_free(&other);
}

/* Messages of every protocol arrive in the order sent, for longer than a 16-bit counter lasts. */
static void order(void) {
    static long words[1 << 15];
    unsigned seed = 1;
    for (long serial = 0; rank < 2 && serial < scaled(5000, 140000); serial++) {
        int count = 1 + rand_r(&seed) % (serial % 64 ? 100 : LENGTH(words));
        MPI_Status status;
        if (rank == 0) {
            words[count - 1] = serial;
            MPI_Send(words, count, MPI_LONG, 1, serial % 5, WORLD);
        } else {
            MPI_Recv(words, LENGTH(words), MPI_LONG, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            CHECK(count_of(&status, MPI_LONG) == count && words[count - 1] == serial);
        }
    }
}

#if MPI_VERSION < 4
/* Without large counts, the same bytes go as words. */
#define MPI_Send_c(words, bytes, byte, ...) MPI_Send(words, (bytes) / sizeof(long), MPI_LONG, __VA_ARGS__)
#define MPI_Recv_c(words, bytes, byte, ...) MPI_Recv(words, (bytes) / sizeof(long), MPI_LONG, __VA_ARGS__)
#define MPI_Get_count_c MPI_Get_elements_x
#endif

/* At full size, a count of bytes that 32 bits cannot hold. */
static void huge(void) {
    MPI_Count bytes = scaled(1 << 24, 1L << 32) + 4096, received;
    if (rank > 1) return;
    long *words = malloc(bytes), count = bytes / sizeof *words;
    MPI_Status status;
    CHECK(words != NULL);
    if (rank == 0) {
        for (long i = 0; i < count; i++) words[i] = ~i;
        MPI_Send_c(words, bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Recv_c(words, bytes, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &received);
        CHECK(received == bytes);
        for (long i = 0; i < count; i++) CHECK(words[i] == ~i);
    }
    free(words);
}

/* Joins spans of ranks, and spoils the result unless the left one ends where the right one starts. */
static void join(void *in, void *inout, int *count, MPI_Datatype *datatype) {
    int(*before)[2] = in, (*after)[2] = inout;
    CHECK(*datatype == MPI_2INT);
    for (int i = 0; i < *count; i++) after[i][0] = before[i][1] == after[i][0] ? before[i][0] : -1;
}

/* Operands keep their order at every size and root, and unsigned ones are not compared as signed. */
static void reductions(void) {
    static int spans[60000][2];
    unsigned char top = rank == 1 ? 200 : 100;
    MPI_Op joining;
    MPI_Allreduce(MPI_IN_PLACE, &top, 1, MPI_UNSIGNED_CHAR, MPI_MAX, WORLD);
    CHECK(top == 200);
    MPI_Op_create(join, 0, &joining);
    for (int count = LENGTH(spans), root = 0; count > 0; count /= 5, root = (root + 1) % size) {
        for (int i = 0; i < count; i++) spans[i][0] = i + rank, spans[i][1] = i + rank + 1;
        MPI_Reduce(rank == root ? MPI_IN_PLACE : spans, rank == root ? spans : NULL, count, MPI_2INT,
                   joining, root, WORLD);
        for (int i = 0; rank == root && i < count; i++) CHECK(spans[i][0] == i && spans[i][1] == i + size);
    }
    MPI_Op_free(&joining);
}

/* Elements of no size need no buffer. */
static void empty(void) {
    MPI_Datatype hollow;
    MPI_Status status;
    MPI_Type_vector(3, 0, 1, MPI_DOUBLE, &hollow);
    MPI_Type_commit(&hollow);
    MPI_Allgather(NULL, 5, hollow, NULL, 5, hollow, WORLD);
    MPI_Sendrecv(NULL, 5, hollow, right, 0, NULL, 5, hollow, left, 0, WORLD, &status);
    CHECK(status.MPI_SOURCE == left && count_of(&status, hollow) == 0);
    MPI_Type_free(&hollow);
}

/* More live communicators than 16 bits can number, each with traffic of its own. */
static void many(void) {
    int count = scaled(1500, 100000), heard;
    MPI_Comm *comms = calloc(count, sizeof *comms);
    for (int i = 0; i < count; i++) MPI_Comm_dup(i ? comms[i - 1] : WORLD, &comms[i]);
    for (int i = 0; i < count; i += 256) MPI_Send(&i, 1, MPI_INT, right, 0, comms[i]);
    for (int i = count - 1; i >= 0; MPI_Comm_free(&comms[i--])) {
        if (i % 256) continue;
        MPI_Recv(&heard, 1, MPI_INT, left, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK(heard == i);
    }
    free(comms);
}

/* Only `remap` has threads, and the others are to take the paths that most programs do. */
MAIN(argc == 2 && strcmp(argv[1], "remap") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, CASE(storm),
     CASE(early), CASE(flood), CASE(runaway), CASE(remap), CASE(order), CASE(huge), CASE(reductions),
     CASE(empty), CASE(many))
