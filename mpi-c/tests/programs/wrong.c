/* Makes the mistake that its argument names. Needs 4 ranks or more, and an even number. */
#include "check.h"

#include <pthread.h>
#include <unistd.h>

#define IGNORE MPI_STATUS_IGNORE

static int number, numbers[64];
static char large[4 << 20];

static void receive(int from, int tag, MPI_Comm comm) { MPI_Recv(&number, 1, MPI_INT, from, tag, comm, IGNORE); }
static void send(int to, int tag, MPI_Comm comm) { MPI_Send(&rank, 1, MPI_INT, to, tag, comm); }

/* Deadlocks. */

static void ring(void) { receive(left, 7, WORLD); }
static void any_source(void) { receive(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD); }
static void itself(void) { receive(rank, 0, WORLD); }
static void probe(void) { MPI_Probe(right, 3, WORLD, IGNORE); }
static void long_sends(void) { MPI_Send(large, sizeof large, MPI_BYTE, right, 1, WORLD); }
static void synchronous_sends(void) { MPI_Ssend(&rank, 1, MPI_INT, rank ^ 1, 1, WORLD); }
static void barrier_skipped(void) { if (rank != 2) MPI_Barrier(WORLD); }
static void split_skipped(void) { MPI_Comm part; if (rank != 2) MPI_Comm_split(WORLD, 0, 0, &part); }
static void sender_finalized(void) { if (rank == 0) receive(1, 7, WORLD); }

static void wrong_tag(void) {
    if (rank == 0) send(1, 8, WORLD);
    if (rank == 1) receive(0, 7, WORLD);
    MPI_Barrier(WORLD);
}

static void wrong_source(void) {
    if (rank == 0) send(1, 7, WORLD);
    if (rank == 1) receive(2, 7, WORLD);
}

static void wrong_destination(void) {
    if (rank == 0) send(2, 7, WORLD);
    if (rank == 1) receive(0, 7, WORLD);
}

static void wrong_communicator(void) {
    MPI_Comm halo;
    MPI_Comm_dup(WORLD, &halo);
    MPI_Comm_set_name(halo, "halo");
    send(right, 7, halo);
    receive(left, 7, WORLD);
}

static void in_a_part(void) {
    MPI_Comm pair;
    MPI_Comm_split(WORLD, rank / 2, 0, &pair);
    if (rank == 3) receive(0, 7, pair);
}

static void out_of_credit(void) {
    for (;;) MPI_Send(large, 1000, MPI_BYTE, rank ^ 1, 2, WORLD);
}

static void wait_all(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(&numbers[0], 1, MPI_INT, left, 1, WORLD, &requests[0]);
    MPI_Irecv(&numbers[1], 1, MPI_INT, right, 2, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

static void wait_any(void) {
    MPI_Request requests[2];
    MPI_Recv_init(&numbers[0], 1, MPI_INT, 0, 1, WORLD, &requests[0]);
    MPI_Start(&requests[0]);
    MPI_Irecv(&numbers[1], 1, MPI_INT, 1, 2, WORLD, &requests[1]);
    MPI_Waitany(2, requests, &number, IGNORE);
}

static void crossed_collectives(void) {
    MPI_Comm other;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &other);
    MPI_Comm_set_name(other, "other");
    MPI_Ibarrier(rank == 0 ? other : WORLD, &request);
    MPI_Wait(&request, IGNORE);
}

static void nobody_is_root(void) { MPI_Bcast(&number, 1, MPI_INT, rank == 0, WORLD); }

static void *listen(void *unused) { return receive(right, 9, WORLD), unused; }

static void threads_all_blocked(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, listen, NULL);
    ring();
}

static void *leave(void *unused) { return sleep(2), unused; }

static void threads_last_one_leaves(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, leave, NULL);
    ring();
}

/* Hangs that cannot be told from slowness. */

static void *stay(void *unused) { return pause(), unused; }

static void threads_one_stays(void) {
    pthread_t thread;
    if (rank == 1) pthread_create(&thread, NULL, stay, NULL);
    ring();
}

static void busy_elsewhere(void) {
    MPI_Request request;
    MPI_Barrier(WORLD);
    if (rank == 0) pause();
    if (rank > 1) receive(0, 7, WORLD);
    MPI_Irecv(&number, 1, MPI_INT, 0, 5, WORLD, &request);
    for (int done = 0; !done;) MPI_Test(&request, &done, IGNORE);
}

/* Disagreements. */

static void other_kind(void) {
    if (rank == 0) MPI_Barrier(WORLD);
    else MPI_Allreduce(&rank, &number, 1, MPI_INT, MPI_SUM, WORLD);
}

static void other_operation(void) { MPI_Allreduce(&rank, &number, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, WORLD); }
static void other_size(void) { MPI_Bcast(numbers, rank ? 2 : 1, MPI_INT, 0, WORLD); }
static void all_are_root(void) { MPI_Bcast(&number, 1, MPI_INT, rank, WORLD); }
static void other_numbers(void) { MPI_Allreduce(&rank, &number, 1, rank ? MPI_INT : MPI_FLOAT, MPI_SUM, WORLD); }

/* What the job survives. */

static void only_root_calls(void) { if (rank == 0) MPI_Bcast(&number, 1, MPI_INT, 0, WORLD); }

static void spare_room(void) {
    int all[] = {10, 11, 12, 13}, counts[] = {1, 1, 1, 1}, starts[] = {0, 1, 2, 3};
    MPI_Scatterv(all, counts, starts, MPI_INT, numbers, rank ? LENGTH(numbers) : 1, MPI_INT, 0, WORLD);
    CHECK(numbers[0] == 10 + rank && numbers[1] == 0);
}

static void other_names(void) {
    long one = 1, sum;
    MPI_Allreduce(&rank, &number, 1, rank ? MPI_INT : MPI_INT32_T, MPI_MAX, WORLD);
    MPI_Allreduce(&one, &sum, 1, rank ? MPI_LONG : MPI_LONG_LONG, MPI_SUM, WORLD);
    CHECK(number == size - 1 && sum == size);
    numbers[1] = rank + 7;
    MPI_Bcast(numbers, rank ? 8 : 2, rank ? MPI_BYTE : MPI_INT, 0, WORLD);
    CHECK(numbers[1] == 7);
}

static void sends_before_receives(void) {
    for (int i = 0; i < 20000; i++) MPI_Send(&i, 1, MPI_INT, rank ^ 1, 2, WORLD);
    for (int i = 0; i < 20000; i++) {
        MPI_Recv(&number, 1, MPI_INT, rank ^ 1, 2, WORLD, IGNORE);
        if (number != i) MPI_Abort(WORLD, 3);
    }
}

static void leftovers(void) {
    MPI_Request request;
    send(right, 4, WORLD);
    if (rank == 1) MPI_Irecv(&number, 1, MPI_INT, 0, 6, WORLD, &request);
}

int main(int argc, char **argv) {
    const struct test_case cases[] = {
        CASE(ring), CASE(any_source), CASE(itself), CASE(probe), CASE(long_sends), CASE(synchronous_sends),
        CASE(barrier_skipped), CASE(split_skipped), CASE(sender_finalized), CASE(wrong_tag),
        CASE(wrong_source), CASE(wrong_destination), CASE(wrong_communicator), CASE(in_a_part),
        CASE(out_of_credit), CASE(wait_all), CASE(wait_any), CASE(crossed_collectives), CASE(nobody_is_root),
        CASE(threads_all_blocked), CASE(threads_last_one_leaves), CASE(threads_one_stays),
        CASE(busy_elsewhere), CASE(other_kind), CASE(other_operation), CASE(other_size), CASE(all_are_root),
        CASE(other_numbers), CASE(only_root_calls), CASE(spare_room), CASE(other_names), CASE(leftovers), CASE(sends_before_receives)};
    start(strstr(argv[argc - 1], "threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    for (int i = 0; i < LENGTH(cases); i++)
        if (!strcmp(argv[argc - 1], cases[i].name)) cases[i].run();
    return MPI_Finalize();
}
