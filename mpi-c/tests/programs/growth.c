/* Many objects cost about linear time. Each case needs a fraction of its limit in an unoptimised build, and
 * would need far more if it were quadratic. The limit is on CPU time, which load does not affect. */
#include "check.h"

#include <sys/resource.h>

enum { MANY = 300000, STRIDE = 7919 };

static void limit_cpu_time(int seconds) {
    struct rusage used;
    struct rlimit limit;
    CHECK(!getrusage(RUSAGE_SELF, &used) && !getrlimit(RLIMIT_CPU, &limit));
    limit.rlim_cur = used.ru_utime.tv_sec + used.ru_stime.tv_sec + seconds;
    CHECK(!setrlimit(RLIMIT_CPU, &limit));
}

/* Visits each number below MANY once, in no useful order. */
static int shuffled(int i) { return (long)i * STRIDE % MANY; }

static void attributes_are_set_copied_and_deleted(void) {
    static int keys[MANY];
    int *value, found;
    MPI_Comm first, second;
    limit_cpu_time(60);
    MPI_Comm_dup(MPI_COMM_SELF, &first);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
        MPI_Comm_set_attr(first, keys[i], &keys[i]);
    }
    MPI_Comm_dup(first, &second);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_get_attr(second, keys[i], &value, &found);
        CHECK(found && value == &keys[i]);
        MPI_Comm_delete_attr(first, keys[shuffled(i)]);
    }
    MPI_Comm_free(&first), MPI_Comm_free(&second);
}

static void info_keys_are_set_numbered_and_deleted(void) {
    char key[MPI_MAX_INFO_KEY + 1];
    int count;
    MPI_Info info;
    limit_cpu_time(60);
    MPI_Info_create(&info);
    for (int i = 0; i < MANY; i++) sprintf(key, "%d", shuffled(i)), MPI_Info_set(info, key, "value");
    MPI_Info_get_nthkey(info, MANY - 1, key);
    CHECK(atoi(key) == shuffled(MANY - 1));
    for (int rest = MANY; rest > 0; rest--) MPI_Info_get_nthkey(info, rest / 2, key), MPI_Info_delete(info, key);
    MPI_Info_get_nkeys(info, &count);
    CHECK(count == 0);
    MPI_Info_free(&info);
}

static void error_codes_are_added_and_removed(void) {
    static int codes[MANY];
    int class;
    limit_cpu_time(60);
    MPI_Add_error_class(&class);
    for (int i = 0; i < MANY; i++) MPI_Add_error_code(class, &codes[i]);
    for (int i = 0; i < MANY; i++) MPI_Remove_error_code(codes[shuffled(i)]);
    CHECK(MPI_Remove_error_class(class) == MPI_SUCCESS);
}

/* Rank 0 waits on idle receives while as many others, one at a time, are completed by rank 1. */
static void wait_on_idle_requests(int some) {
    enum { IDLE = 200000, BUSY = 1, LAST = 2 };
    static MPI_Request idle[IDLE], busy[IDLE];
    static int indices[IDLE];
    int count = 1;
    limit_cpu_time(15);
    if (rank == 0) {
        for (int i = 0; i < IDLE; i++) MPI_Irecv(NULL, 0, MPI_INT, 1, BUSY, WORLD, &busy[i]);
        for (int i = 0; i < IDLE; i++) MPI_Irecv(NULL, 0, MPI_INT, 1, i == IDLE - 1 ? LAST : 0, WORLD, &idle[i]);
    }
    MPI_Barrier(WORLD);
    if (rank == 1) {
        for (int i = 0; i < IDLE; i++) MPI_Send(NULL, 0, MPI_INT, 0, BUSY, WORLD);
        MPI_Send(NULL, 0, MPI_INT, 0, LAST, WORLD);
        return;
    }
    if (some) MPI_Waitsome(IDLE, idle, &count, indices, MPI_STATUSES_IGNORE);
    else MPI_Waitany(IDLE, idle, &indices[0], MPI_STATUS_IGNORE);
    CHECK(count == 1 && indices[0] == IDLE - 1);
    MPI_Testall(IDLE, busy, &count, MPI_STATUSES_IGNORE);
    CHECK(count);
    for (int i = 0; i < IDLE - 1; i++) MPI_Cancel(&idle[i]);
    MPI_Waitall(IDLE, idle, MPI_STATUSES_IGNORE);
}

static void waitany_does_not_scan_for_each_message(void) { wait_on_idle_requests(0); }

static void waitsome_does_not_scan_for_each_message(void) { wait_on_idle_requests(1); }

MAIN(MPI_THREAD_SINGLE, CASE(attributes_are_set_copied_and_deleted), CASE(info_keys_are_set_numbered_and_deleted),
     CASE(error_codes_are_added_and_removed), CASE(waitany_does_not_scan_for_each_message),
     CASE(waitsome_does_not_scan_for_each_message))
