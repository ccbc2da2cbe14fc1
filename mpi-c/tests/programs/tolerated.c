/* Mistakes that MPICH runs to the right answer. */
#include "check.h"

#define NONE NULL, 0, MPI_DATATYPE_NULL

static void no_elements_need_no_datatype(void) {
    int zeros[8] = {0}, bytes = -1, position = 0;
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Sendrecv(NONE, right, 3, NONE, left, 3, WORLD, &status);
    CHECK(status.MPI_SOURCE == left && status.MPI_TAG == 3 && count_of(&status, MPI_INT) == 0);
    MPI_Recv_init(NONE, left, 0, WORLD, &requests[0]);
    MPI_Start(&requests[0]);
    MPI_Isend(NONE, right, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Bcast(NONE, 0, WORLD);
    MPI_Gatherv(NONE, NULL, zeros, zeros, MPI_DATATYPE_NULL, 0, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, NONE, MPI_SUM, WORLD);
    MPI_Pack_size(0, MPI_DATATYPE_NULL, WORLD, &bytes);
    MPI_Pack(NONE, zeros, sizeof zeros, &position, WORLD);
    CHECK(bytes == 0 && position == 0);
}

static void a_negative_colour_is_a_colour(void) {
    for (int negative = -1; negative >= -2; negative--) {
        MPI_Comm part;
        int members;
        MPI_Comm_split(WORLD, rank % 2 ? 1 : negative, 0, &part);
        MPI_Comm_size(part, &members);
        CHECK(members == (size + 1 - rank % 2) / 2);
        MPI_Comm_free(&part);
    }
}

static int count_deletion(MPI_Comm comm, int key, void *deletions, void *state) {
    (void)comm, (void)key, (void)state;
    return ++*(int *)deletions, MPI_SUCCESS;
}

static void a_key_in_use_may_be_freed_twice(void) {
    int key, copy, deletions = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, &deletions);
    const int kept = copy = key;
    MPI_Comm_free_keyval(&key), MPI_Comm_free_keyval(&copy);
    MPI_Comm_delete_attr(WORLD, kept);
    CHECK(copy == MPI_KEYVAL_INVALID && deletions == 1);
}

MAIN(MPI_THREAD_SINGLE, CASE(no_elements_need_no_datatype), CASE(a_negative_colour_is_a_colour),
     CASE(a_key_in_use_may_be_freed_twice))
