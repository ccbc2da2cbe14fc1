/* Handles under MPI_THREAD_MULTIPLE. */
#include "check.h"

#include <pthread.h>

enum { THREADS = 3 };

static void *churn(void *parent) {
    int is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int turn = 1; turn <= 40; turn++) {
        int out[40] = {rank}, in[40];
        MPI_Comm comm;
        MPI_Datatype row;
        MPI_Status status;
        MPI_Comm_dup(*(MPI_Comm *)parent, &comm);
        MPI_Type_contiguous(turn, MPI_INT, &row);
        MPI_Type_commit(&row);
        MPI_Sendrecv(out, 1, row, right, 0, in, 40, MPI_INT, left, 0, comm, &status);
        CHECK(in[0] == left && count_of(&status, MPI_INT) == turn);
        MPI_Type_free(&row);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static void threads_make_and_free_handles_at_once(void) {
    pthread_t threads[THREADS];
    MPI_Comm parents[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(WORLD, &parents[i]);
        pthread_create(&threads[i], NULL, churn, &parents[i]);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL), MPI_Comm_free(&parents[i]);
}

static int spread[3];

static void *announce_and_receive(void *datatype) {
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 1, spread, 1, *(MPI_Datatype *)datatype, 0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return NULL;
}

static void a_datatype_may_be_freed_under_a_blocked_call(void) {
    pthread_t receiver;
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    pthread_create(&receiver, NULL, announce_and_receive, &ends);
    MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Type_free(&ends);
    MPI_Send((int[]){7, 8}, 2, MPI_INT, 0, 2, MPI_COMM_SELF);
    pthread_join(receiver, NULL);
    CHECK(spread[0] == 7 && spread[1] == 0 && spread[2] == 8);
}

MAIN(MPI_THREAD_MULTIPLE, CASE(threads_make_and_free_handles_at_once),
     CASE(a_datatype_may_be_freed_under_a_blocked_call))
