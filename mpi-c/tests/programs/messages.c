/* Point-to-point calls and requests. */
#include "check.h"

static void a_status_describes_the_message(void) {
    int out[3] = {rank, 1, 2}, in[5] = {0};
    MPI_Status status = {.MPI_ERROR = 77};
    MPI_Sendrecv(out, 3, MPI_INT, right, 9, in, 5, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK(in[0] == left && in[2] == 2 && in[3] == 0);
    CHECK(status.MPI_SOURCE == left && status.MPI_TAG == 9 && status.MPI_ERROR == 77);
    CHECK(count_of(&status, MPI_INT) == 3 && count_of(&status, MPI_DOUBLE) == MPI_UNDEFINED);
}

static void a_status_holds_a_large_count(void) {
    MPI_Status status = {0};
    MPI_Count count;
    int cancelled;
    MPI_Status_set_elements_x(&status, MPI_INT, 5000000000);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Get_count_c(&status, MPI_INT, &count);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(count == 5000000000 && cancelled && count_of(&status, MPI_INT) == MPI_UNDEFINED);
}

/* The quickest sends copy arrays of predefined types as they lie, which only some pairs allow. */
#define SEND_PAIRS(Value, datatype)                                                         \
    do {                                                                                    \
        /* Static, so that the unused bytes of a long double are initialised. */            \
        static struct { Value value; int index; } out[2] = {{1, 2}, {3, 4}}, in[2];         \
        MPI_Request request;                                                                \
        MPI_Status status;                                                                  \
        MPI_Irecv(in, 2, datatype, left, 0, WORLD, &request);                               \
        MPI_Send(out, 2, datatype, right, 0, WORLD);                                        \
        MPI_Wait(&request, &status);                                                        \
        CHECK(in[0].index == 2 && in[1].value == 3 && in[1].index == 4);                    \
        CHECK(count_of(&status, MPI_BYTE) == 2 * (sizeof(Value) + sizeof(int)));            \
    } while (0)

static void pairs_travel_without_their_padding(void) {
    SEND_PAIRS(short, MPI_SHORT_INT);
    SEND_PAIRS(int, MPI_2INT);
    SEND_PAIRS(long, MPI_LONG_INT);
    SEND_PAIRS(float, MPI_FLOAT_INT);
    SEND_PAIRS(double, MPI_DOUBLE_INT);
    SEND_PAIRS(long double, MPI_LONG_DOUBLE_INT);
}

static void the_null_process_answers_at_once(void) {
    int word = 4, found;
    MPI_Status statuses[4];
    MPI_Request request;
    MPI_Message message;
    MPI_Send(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &statuses[0]);
    MPI_Irecv(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Wait(&request, &statuses[1]);
    MPI_Improbe(MPI_PROC_NULL, 0, WORLD, &found, &message, &statuses[2]);
    CHECK(found && message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&word, 1, MPI_INT, &message, &statuses[3]);
    CHECK(word == 4 && message == MPI_MESSAGE_NULL);
    for (MPI_Status *s = statuses; s < statuses + 4; s++)
        CHECK(s->MPI_SOURCE == MPI_PROC_NULL && s->MPI_TAG == MPI_ANY_TAG && count_of(s, MPI_INT) == 0);
}

/* The standard promises this only if the receive names the source and tag, but MPICH's programs rely on it. */
static void a_receive_with_wildcards_takes_the_message_that_was_just_probed(void) {
    enum { EACH = 3000 };
    int words[12] = {0}, *next = calloc(size, sizeof *next);
    MPI_Status probed, received;
    MPI_Request request;
    for (int i = 0; rank > 0 && i < EACH; i++) MPI_Send(words, (i + rank) % 12, MPI_INT, 0, i, WORLD);
    for (int i = 0; rank == 0 && i < EACH * (size - 1); i++) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &probed);
        if (i % 50) MPI_Recv(words, 12, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &received);
        else MPI_Irecv(words, 12, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request), MPI_Wait(&request, &received);
        CHECK(received.MPI_SOURCE == probed.MPI_SOURCE && received.MPI_TAG == probed.MPI_TAG);
        CHECK(probed.MPI_TAG == next[probed.MPI_SOURCE]++);
        CHECK(count_of(&probed, MPI_INT) == (probed.MPI_TAG + probed.MPI_SOURCE) % 12);
    }
    free(next);
}

static void a_probed_message_goes_only_to_its_prober(void) {
    int out[2] = {10, 20}, in[2];
    MPI_Request requests[3];
    MPI_Message message;
    MPI_Status status;
    for (int i = 0; i < 2; i++) MPI_Issend_c(&out[i], 1, MPI_INT, right, 3, WORLD, &requests[i]);
    MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
    CHECK(status.MPI_TAG == 3);
    MPI_Mprobe(left, 3, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Recv_c(&in[1], 1, MPI_INT, left, 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Imrecv(&in[0], 1, MPI_INT, &message, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(in[0] == 10 && in[1] == 20 && requests[2] == MPI_REQUEST_NULL);
}

static void replacing_passes_a_value_round(void) {
    int word = rank;
    MPI_Request request;
    MPI_Sendrecv_replace(&word, 1, MPI_INT, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(word == left);
    MPI_Isendrecv_replace(&word, 1, MPI_INT, left, 0, right, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(word == rank);
}

static void persistent_requests_outlive_their_datatype_and_communicator(void) {
    int out[4], in[2], index;
    MPI_Request requests[2];
    MPI_Datatype evens;
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Type_vector(2, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    MPI_Recv_init(in, 2, MPI_INT, left, 0, copy, &requests[0]);
    MPI_Send_init(out, 1, evens, right, 0, copy, &requests[1]);
    MPI_Type_free(&evens);
    MPI_Comm_free(&copy);
    for (int turn = 0; turn < 3; turn++) {
        out[0] = turn, out[2] = rank;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(in[0] == turn && in[1] == left && requests[0] != MPI_REQUEST_NULL);
    }
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    CHECK(index == MPI_UNDEFINED);
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
    CHECK(requests[1] == MPI_REQUEST_NULL);
}

static void null_requests_are_complete_and_empty(void) {
    MPI_Request none[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status status = {.MPI_SOURCE = 5, .MPI_TAG = 5};
    int flag = 0, index = 0, done = 0, indices[2];
    MPI_Testany(2, none, &index, &flag, &status);
    CHECK(flag && index == MPI_UNDEFINED);
    CHECK(status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG);
    MPI_Waitsome(2, none, &done, indices, MPI_STATUSES_IGNORE);
    CHECK(done == MPI_UNDEFINED);
    MPI_Testall(0, NULL, &flag, NULL);
    CHECK(flag);
}

static void testing_all_takes_none_until_all_are_done(void) {
    int in[3], flag, done, indices[3];
    MPI_Request requests[3];
    MPI_Status statuses[3];
    for (int tag = 0; tag < 3; tag++) MPI_Irecv(&in[tag], 1, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[tag]);
    MPI_Send(&rank, 1, MPI_INT, 0, 2, MPI_COMM_SELF);
    do MPI_Request_get_status(requests[2], &flag, &statuses[0]);
    while (!flag);
    MPI_Testall(3, requests, &flag, statuses);
    CHECK(!flag && requests[2] != MPI_REQUEST_NULL);
    MPI_Request_get_status_some(3, requests, &done, indices, statuses);
    CHECK(done == 1 && indices[0] == 2 && requests[2] != MPI_REQUEST_NULL);
    MPI_Waitsome(3, requests, &done, indices, statuses);
    CHECK(done == 1 && indices[0] == 2 && statuses[0].MPI_TAG == 2 && requests[2] == MPI_REQUEST_NULL);
    MPI_Testsome(3, requests, &done, indices, statuses);
    CHECK(done == 0);
    MPI_Cancel(&requests[0]);
    MPI_Send(&rank, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
    do MPI_Testall(3, requests, &flag, statuses);
    while (!flag);
    MPI_Test_cancelled(&statuses[0], &flag);
    CHECK(flag && statuses[1].MPI_TAG == 1 && statuses[2].MPI_TAG == MPI_ANY_TAG);
}

static void a_buffered_send_needs_no_receiver(void) {
    enum { WORDS = 100000 };
    static int words[WORDS];
    static char space[sizeof words + MPI_BSEND_OVERHEAD];
    void *detached;
    int room;
    for (int automatic = 0; automatic < 2; automatic++) {
        if (automatic) MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
        else MPI_Buffer_attach(space, sizeof space);
        words[WORDS - 1] = rank;
        MPI_Bsend(words, WORDS, MPI_INT, right, 0, WORLD);
        MPI_Recv(words, WORDS, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(words[WORDS - 1] == left);
        if (automatic) MPI_Comm_detach_buffer(WORLD, &detached, &room);
        else MPI_Buffer_detach(&detached, &room);
        CHECK(automatic ? detached == MPI_BUFFER_AUTOMATIC : detached == space && room == sizeof space);
    }
}

static int note_query(void *log, MPI_Status *status) {
    strcat(log, "q");
    status->MPI_SOURCE = 11, status->MPI_TAG = 12;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_SHORT, 13);
}
static int note_free(void *log) { return strcat(log, "f"), MPI_SUCCESS; }
static int note_cancel(void *log, int complete) { return strcat(log, complete ? "C" : "c"), MPI_SUCCESS; }

static void a_generalized_request_calls_back_in_order(void) {
    char log[8] = "";
    int flag;
    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(note_query, note_free, note_cancel, log, &request);
    MPI_Test(&request, &flag, &status);
    CHECK(!flag);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    CHECK(!strcmp(log, "cqf") && request == MPI_REQUEST_NULL);
    CHECK(status.MPI_SOURCE == 11 && status.MPI_TAG == 12 && count_of(&status, MPI_SHORT) == 13);
}

MAIN(MPI_THREAD_SINGLE, CASE(a_status_describes_the_message), CASE(a_status_holds_a_large_count),
     CASE(pairs_travel_without_their_padding),
     CASE(the_null_process_answers_at_once), CASE(a_probed_message_goes_only_to_its_prober),
     CASE(a_receive_with_wildcards_takes_the_message_that_was_just_probed),
     CASE(replacing_passes_a_value_round),
     CASE(persistent_requests_outlive_their_datatype_and_communicator),
     CASE(null_requests_are_complete_and_empty), CASE(testing_all_takes_none_until_all_are_done),
     CASE(a_buffered_send_needs_no_receiver), CASE(a_generalized_request_calls_back_in_order))
