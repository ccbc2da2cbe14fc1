/* Right programs in which every rank but one stalls for longer than a deadlock takes to find. */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define IGNORE MPI_STATUS_IGNORE
#define SECONDS 3

static int number;
static char large[4 << 20];

static void receive(int from) { MPI_Recv(&number, 1, MPI_INT, from, 0, WORLD, IGNORE); }
static void send(int to) { MPI_Send(&rank, 1, MPI_INT, to, 0, WORLD); }

static void sleeping(void) { if (rank == 0) sleep(SECONDS); }

/* Waits for the test, which closes the input. */
static void reading(void) {
    MPI_Barrier(WORLD);
    if (rank == 0) puts("reading"), fflush(stdout), getchar();
}

static void computing(void) {
    for (time_t start = time(NULL); rank == 0 && time(NULL) - start <= SECONDS;) continue;
}

/* Each rank has stalled at some time, though never all at once. */
static void taking_turns(void) {
    for (int turn = 0; turn < 3; turn++) {
        if (rank == turn) usleep(1300000);
        MPI_Barrier(WORLD);
    }
}

static void testing(void) {
    MPI_Request request;
    if (rank != 0) return;
    MPI_Irecv(&number, 1, MPI_INT, 1, 0, WORLD, &request);
    for (int turn = 0, done; turn < SECONDS * 1000; turn++) MPI_Test(&request, &done, IGNORE), usleep(1000);
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
}

static void probing(void) {
    int found;
    for (double start = MPI_Wtime(); rank == 0 && MPI_Wtime() - start < SECONDS;)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, IGNORE);
}

/* Rank 0 says that it has stalled, is stopped, and only then is sent its message. */
static void stopped(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    if (rank == 0) receive(1);
    if (rank != 1) return;
    usleep(1500000);
    kill(pid, SIGSTOP);
    send(0);
    if (fork() == 0) sleep(SECONDS), _exit(kill(pid, SIGCONT));
}

static void long_send_taken_late(void) {
    if (rank == 1) MPI_Send(large, sizeof large, MPI_BYTE, 0, 0, WORLD);
    if (rank == 0) sleep(SECONDS), MPI_Recv(large, sizeof large, MPI_BYTE, 1, 0, WORLD, IGNORE);
}

static void credit_returned_late(void) {
    sleeping();
    for (int i = 0; i < 2000; i++) {
        if (rank == 1) MPI_Send(large, 1000, MPI_BYTE, 0, 0, WORLD);
        if (rank == 0) MPI_Recv(large, 1000, MPI_BYTE, 1, 0, WORLD, IGNORE);
    }
}

static void add_slowly(void *terms, void *sums, int *count, MPI_Datatype *type) {
    static int has_slept;
    (void)count, (void)type;
    if (!has_slept++) sleeping();
    *(int *)sums += *(int *)terms;
}

/* The slow rank is inside a blocking call all the while. */
static void slow_operation(void) {
    MPI_Op add;
    MPI_Request request;
    MPI_Op_create(add_slowly, 1, &add);
    MPI_Ireduce(&rank, &number, 1, MPI_INT, add, 0, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    CHECK(rank != 0 || number == size * (size - 1) / 2);
}

static int delete_slowly(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    sleeping();
    return MPI_SUCCESS;
}

static void slow_finalize(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_slowly, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void nap(int signal) { (void)signal, sleep(SECONDS); }

/* Rank 0 stalls, and then spends the time in a signal handler while its message waits. */
static void in_a_handler(void) {
    if (rank == 0) signal(SIGALRM, nap), alarm(2), receive(1);
    if (rank == 1) usleep(2300000), send(0);
}

static void *send_late(void *unused) { return sleep(SECONDS), send(0), unused; }

/* Every rank has a thread that is blocked, and nothing is in flight. */
static void thread_sends_late(void) {
    pthread_t thread;
    if (rank != 0) return;
    pthread_create(&thread, NULL, send_late, NULL);
    receive(0);
    pthread_join(thread, NULL);
}

static void *listen(void *unused) { return receive(left), unused; }

static void thread_listens(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, listen, NULL);
    sleep(SECONDS);
    send(right);
    pthread_join(thread, NULL);
}

static int query(void *state, MPI_Status *status) { return (void)state, (void)status, MPI_SUCCESS; }
static int release(void *state) { return (void)state, MPI_SUCCESS; }
static int cancel(void *state, int done) { return (void)state, (void)done, MPI_SUCCESS; }
static void *complete_late(void *request) { return sleep(SECONDS), MPI_Grequest_complete(*(MPI_Request *)request), NULL; }

static void thread_completes_late(void) {
    MPI_Request request, copy;
    pthread_t thread;
    if (rank != 0) return;
    MPI_Grequest_start(query, release, cancel, NULL, &request);
    copy = request;
    pthread_create(&thread, NULL, complete_late, &copy);
    MPI_Wait(&request, IGNORE);
    pthread_join(thread, NULL);
}

MAIN(strstr(argv[argc - 1], "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, CASE(sleeping), CASE(reading),
     CASE(computing), CASE(taking_turns), CASE(testing), CASE(probing), CASE(stopped),
     CASE(long_send_taken_late), CASE(credit_returned_late), CASE(slow_operation), CASE(slow_finalize),
     CASE(in_a_handler), CASE(thread_sends_late), CASE(thread_listens), CASE(thread_completes_late))
