/* Partitioned sends to the right-hand neighbour. */
#include "check.h"
#include <pthread.h>

enum { TOTAL = 6 * 40000 };
static int out[TOTAL], in[2 * TOTAL];

static void a_partition_arrives_before_the_rest_are_ready_wherever_the_receiver_cuts(void) {
    MPI_Datatype triple, sparse;
    MPI_Request requests[2];
    MPI_Status statuses[2] = {{.MPI_ERROR = 77}, {.MPI_ERROR = 77}};
    /* Three ints with gaps, so that the sender's partitions end inside an element. */
    MPI_Type_vector(3, 1, 2, MPI_INT, &triple);
    MPI_Type_create_resized(triple, 0, 6 * sizeof(int), &sparse);
    MPI_Type_commit(&sparse);
    MPI_Psend_init(out, 6, TOTAL / 6, MPI_INT, right, 4, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 4, TOTAL / 12, sparse, left, 4, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Type_free(&triple), MPI_Type_free(&sparse);
    for (int run = 1; run <= 3; run++) {
        int flag = 0;
        for (int i = 0; i < TOTAL; i++) out[i] = run * i + rank;
        MPI_Startall(2, requests);
        MPI_Pready_list(2, (int[]){5, 4}, requests[0]);
        while (!flag) MPI_Parrived(requests[1], 3, &flag);
        CHECK(in[2 * TOTAL - 2] == run * (TOTAL - 1) + left);
        MPI_Parrived(requests[1], 2, &flag);
        CHECK(!flag);
        MPI_Barrier(WORLD);
        MPI_Pready_range(0, 3, requests[0]);
        MPI_Waitall(2, requests, statuses);
        for (int i = 0; i < TOTAL; i++) CHECK(in[2 * i] == run * i + left && in[2 * i + 1] == 0);
        CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_SUCCESS);
        CHECK(statuses[1].MPI_SOURCE == left && statuses[1].MPI_TAG == 4 && count_of(&statuses[1], MPI_INT) == TOTAL);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static MPI_Request shared_send;

static void *mark_every_fourth(void *first) {
    for (int partition = *(int *)first; partition < 1000; partition += 4) {
        out[partition] = partition;
        MPI_Pready(partition, shared_send);
    }
    return NULL;
}

static void threads_mark_partitions_while_another_waits(void) {
    pthread_t threads[4];
    int firsts[4] = {0, 1, 2, 3};
    MPI_Request receive;
    MPI_Psend_init(out, 1000, 1, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &shared_send);
    MPI_Precv_init(in, 1, 1000, MPI_INT, left, 0, WORLD, MPI_INFO_NULL, &receive);
    MPI_Start(&receive), MPI_Start(&shared_send);
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, mark_every_fourth, &firsts[i]);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    MPI_Wait(&shared_send, MPI_STATUS_IGNORE);
    for (int i = 0; i < 1000; i++) CHECK(in[i] == i);
    MPI_Request_free(&shared_send), MPI_Request_free(&receive);
}

static void a_receive_may_have_more_room_than_its_send_fills(void) {
    int sent[2] = {7, 8}, received[4] = {0, 0, -1, -1};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Psend_init(sent, 2, 1, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(received, 4, 1, MPI_INT, left, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[0]);
    MPI_Waitall(2, requests, statuses);
    CHECK(count_of(&statuses[1], MPI_INT) == 2 && received[1] == 8 && received[2] == -1);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static void mistakes_are_errors_that_leave_no_rank_waiting(void) {
    MPI_Request send, receive;
    int flag;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &receive) == MPI_ERR_RANK);
    MPI_Psend_init(out, 2, 50000, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(in, 1, 8, MPI_INT, left, 0, WORLD, MPI_INFO_NULL, &receive);
    CHECK(MPI_Pready(0, send) == MPI_ERR_REQUEST && MPI_Parrived(send, 0, &flag) == MPI_ERR_REQUEST);
    MPI_Start(&send), MPI_Start(&receive);
    CHECK(MPI_Pready(2, send) == MPI_ERR_ARG && MPI_Pready(0, receive) == MPI_ERR_REQUEST);
    CHECK(MPI_Pready_range(0, 1, send) == MPI_SUCCESS && MPI_Pready(1, send) == MPI_ERR_REQUEST);
    CHECK(MPI_Wait(&receive, MPI_STATUS_IGNORE) == MPI_ERR_TRUNCATE && MPI_Wait(&send, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Request_free(&send), MPI_Request_free(&receive);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

MAIN(MPI_THREAD_MULTIPLE, CASE(a_partition_arrives_before_the_rest_are_ready_wherever_the_receiver_cuts),
     CASE(threads_mark_partitions_while_another_waits), CASE(a_receive_may_have_more_room_than_its_send_fills),
     CASE(mistakes_are_errors_that_leave_no_rank_waiting))
