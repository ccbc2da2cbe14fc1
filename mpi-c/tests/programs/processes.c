/* Dynamic processes. A spawned copy plays the role that its first argument names. */
#include "check.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static char *program;

static MPI_Comm spawn(MPI_Comm parents, int count, char *role, char *argument) {
    char *arguments[] = {role, argument, NULL};
    MPI_Comm children;
    MPI_Comm_spawn(program, arguments, count, MPI_INFO_NULL, 0, parents, &children, MPI_ERRCODES_IGNORE);
    return children;
}

static int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

/* Uses a communicator of several jobs for all that depends on who is where. */
static void work_together(MPI_Comm all) {
    enum { LONG = 1 << 18 };
    static int sent[LONG], received[LONG];
    int me, count, sum, *base, one = 1;
    MPI_Comm node, half, across, again;
    MPI_Group group;
    MPI_Win window;
    MPI_File file;
    MPI_Comm_rank(all, &me), MPI_Comm_size(all, &count);
    for (int i = 0; i < LONG; i++) sent[i] = i + me;
    MPI_Allreduce(sent, received, LONG, MPI_INT, MPI_SUM, all);
    for (int i = 0; i < LONG; i++) CHECK(received[i] == i * count + count * (count - 1) / 2);

    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, node, &base, &window);
    MPI_Win_free(&window), MPI_Comm_free(&node);
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, all, &base, &window);
    *base = 0;
    MPI_Win_fence(0, window);
    for (int to = 0; to < count; to++) MPI_Accumulate(&one, 1, MPI_INT, to, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(*base == count);
    MPI_Win_free(&window);

    char name[64];
    snprintf(name, sizeof name, "/tmp/oxmpi-processes-%d", getpid());
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, all);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(MPI_File_open(all, name, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    CHECK(MPI_File_write_ordered(file, &me, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_File_sync(file), MPI_Barrier(all);
    CHECK(MPI_File_read_at_all(file, 0, received, count, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    for (int i = 0; i < count; i++) CHECK(received[i] == i);
    MPI_File_close(&file);

    MPI_Comm_group(all, &group);
    MPI_Comm_create(all, group, &again);
    MPI_Comm_split(again, me % 2, me, &half);
    MPI_Intercomm_create(half, 0, all, 1 - me % 2, 5, &across);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, across);
    CHECK(sum == (count + me % 2) / 2);
    MPI_Group_free(&group), MPI_Comm_free(&again), MPI_Comm_free(&half), MPI_Comm_free(&across);
}

static void merge_and_work(MPI_Comm across, int high) {
    MPI_Comm all;
    MPI_Intercomm_merge(across, high, &all);
    work_together(all);
    MPI_Comm_free(&all);
}

static void parents_and_children_work_as_one(void) {
    MPI_Comm children = spawn(WORLD, 2, "merging", NULL);
    merge_and_work(children, 0);
    MPI_Comm_disconnect(&children);
}

/* The second child and the first have never been told of each other. */
static void cousins_are_introduced_by_a_common_parent(void) {
    MPI_Comm first = spawn(MPI_COMM_SELF, 1, "cousin", "first"), second = spawn(MPI_COMM_SELF, 1, "cousin", "second");
    MPI_Comm ours, bridge, across;
    MPI_Intercomm_merge(first, 0, &ours), MPI_Intercomm_merge(second, 0, &bridge);
    MPI_Intercomm_create(ours, 0, bridge, 1, 0, &across);
    merge_and_work(across, 0);
    MPI_Comm_free(&across), MPI_Comm_free(&bridge), MPI_Comm_free(&ours);
    MPI_Comm_disconnect(&first), MPI_Comm_disconnect(&second);
}

static void what_a_child_sent_outlives_it(void) {
    static int data[1 << 18];
    MPI_Comm child = spawn(MPI_COMM_SELF, 1, "sending", NULL);
    MPI_Recv(data, LENGTH(data), MPI_INT, 0, 1, child, MPI_STATUS_IGNORE);
    for (pid_t process = data[LENGTH(data) - 1]; kill(process, 0) == 0;) usleep(1000);
    for (int i = 0; i < 2000; i++) {
        MPI_Recv(data, 256, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
        CHECK(data[0] == i);
    }
    MPI_Comm_disconnect(&child);
}

static void send_late_to_a_child(char *ending) {
    static int data[1 << 18];
    MPI_Comm child = spawn(MPI_COMM_SELF, 1, "receiving", ending);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    usleep(50000);
    data[LENGTH(data) - 1] = 7;
    MPI_Send(data, LENGTH(data), MPI_INT, 0, 1, child);
    MPI_Comm_disconnect(&child);
}

static void disconnect_completes_a_receive_that_was_freed(void) { send_late_to_a_child("disconnect"); }

static void finalize_completes_a_receive_that_was_freed(void) { send_late_to_a_child("finalize"); }

static void a_job_that_cannot_start_fails_only_the_call(void) {
    char *commands[] = {"./no such program", "true"};
    MPI_Comm parents, children;
    MPI_Comm_dup(WORLD, &parents);
    MPI_Comm_set_errhandler(parents, MPI_ERRORS_RETURN);
    for (int i = 0; i < LENGTH(commands); i++) {
        int codes[2] = {0};
        int code = MPI_Comm_spawn(commands[i], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, parents, &children, codes);
        CHECK(class_of(code) == MPI_ERR_SPAWN && children == MPI_COMM_NULL);
        CHECK(rank != 0 || codes[1] == MPI_ERR_SPAWN);
    }
    int code = MPI_Comm_spawn(program, MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, parents, &children, MPI_ERRCODES_IGNORE);
    CHECK(class_of(code) == MPI_ERR_ARG);
    MPI_Comm_free(&parents);
}

static void a_port_that_does_not_accept_fails_the_caller(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm alone, across;
    MPI_Info hints;
    MPI_Comm_dup(MPI_COMM_SELF, &alone);
    MPI_Comm_set_errhandler(alone, MPI_ERRORS_RETURN);
    MPI_Info_create(&hints), MPI_Info_set(hints, "timeout", "0.05");
    MPI_Open_port(MPI_INFO_NULL, port);
    CHECK(class_of(MPI_Comm_connect(port, hints, 0, alone, &across)) == MPI_ERR_PORT);
    /* The caller that gave up is passed over. */
    MPI_Comm child = spawn(MPI_COMM_SELF, 1, "calling", port);
    CHECK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, alone, &across) == MPI_SUCCESS);
    MPI_Close_port(port);
    CHECK(class_of(MPI_Comm_connect(port, MPI_INFO_NULL, 0, alone, &alone)) == MPI_ERR_PORT);
    MPI_Comm_disconnect(&across), MPI_Comm_disconnect(&child), MPI_Info_free(&hints);
}

static void two_programs_join_over_their_own_socket(void) {
    int ends[2];
    char number[16], byte = 0;
    MPI_Comm across;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    snprintf(number, sizeof number, "%d", ends[1]);
    if (fork() == 0) _exit(execl(program, program, "joining", number, NULL));
    MPI_Comm_join(ends[0], &across);
    CHECK(read(ends[0], &byte, 1) == 1 && byte == '!');
    merge_and_work(across, 0);
    MPI_Comm_disconnect(&across);
    /* It ends without finalizing, which no longer concerns this job. */
    CHECK(write(ends[0], &byte, 1) == 1);
    close(ends[1]);
    CHECK(read(ends[0], &byte, 1) == 0);
    for (int i = 0, flag; i < 100; i++) MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &flag, MPI_STATUS_IGNORE);
}

/* Says whether `role` is one. */
static int play(const char *role, char *argument, MPI_Comm parent) {
    static int data[1 << 18];
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other, across;
    MPI_Request request;
    if (!strcmp(role, "merging")) {
        merge_and_work(parent, 0);
    } else if (!strcmp(role, "cousin")) {
        int is_first = !strcmp(argument, "first");
        MPI_Intercomm_merge(parent, 1, &other);
        MPI_Intercomm_create(is_first ? other : MPI_COMM_SELF, 0, other, 0, 0, &across);
        merge_and_work(across, !is_first);
    } else if (!strcmp(role, "sending")) {
        for (data[0] = 0; data[0] < 2000; data[0]++) MPI_Send(data, 256, MPI_INT, 0, 0, parent);
        data[LENGTH(data) - 1] = getpid();
        MPI_Isend(data, LENGTH(data), MPI_INT, 0, 1, parent, &request), MPI_Request_free(&request);
    } else if (!strcmp(role, "receiving")) {
        MPI_Irecv(data, LENGTH(data), MPI_INT, MPI_ANY_SOURCE, 1, parent, &request), MPI_Request_free(&request);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, parent);
        if (*argument == 'f') MPI_Comm_free(&parent), MPI_Finalize(), exit(data[LENGTH(data) - 1] != 7);
        MPI_Comm_disconnect(&parent);
        CHECK(data[LENGTH(data) - 1] == 7);
    } else if (!strcmp(role, "calling")) {
        MPI_Comm_connect(argument, MPI_INFO_NULL, 0, WORLD, &across), MPI_Comm_disconnect(&across);
    } else if (!strcmp(role, "joining")) {
        MPI_Comm_join(atoi(argument), &across);
        CHECK(write(atoi(argument), "!", 1) == 1);
        merge_and_work(across, 1);
        _exit(read(atoi(argument), port, 1) != 1);
    } else if (!strcmp(role, "server") || !strcmp(role, "client")) {
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        if (*role == 's' && rank == 0) MPI_Open_port(MPI_INFO_NULL, port), MPI_Publish_name("../a b", MPI_INFO_NULL, port);
        while (*role == 'c' && MPI_Lookup_name("../a b", MPI_INFO_NULL, port) != MPI_SUCCESS) usleep(1000);
        (*role == 's' ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, WORLD, &across);
        if (argument && *role == 'c') raise(SIGKILL);
        merge_and_work(across, 0);
    } else if (!strcmp(role, "parent")) {
        /* A job that has come and gone must not stand in the way of a report. */
        other = spawn(WORLD, 1, "quiet", NULL), MPI_Comm_disconnect(&other);
        MPI_Recv(data, 1, MPI_INT, 1, 7, spawn(WORLD, 2, argument, NULL), MPI_STATUS_IGNORE);
    } else if (!strcmp(role, "expecting")) {
        MPI_Irecv(data, 1, MPI_INT, MPI_ANY_SOURCE, 5, spawn(WORLD, 2, "quiet", NULL), &request), MPI_Request_free(&request);
    } else if (!strcmp(role, "stuck")) {
        MPI_Recv(data, 1, MPI_INT, 0, 8, parent, MPI_STATUS_IGNORE);
    } else if (!strcmp(role, "failing")) {
        if (rank == 1) printf("last words\n"), exit(42);
        pause();
    } else {
        return !strcmp(role, "quiet");
    }
    return 1;
}

int main(int argc, char **argv) {
    const struct test_case cases[] = {
        CASE(parents_and_children_work_as_one),
        CASE(cousins_are_introduced_by_a_common_parent),
        CASE(what_a_child_sent_outlives_it),
        CASE(disconnect_completes_a_receive_that_was_freed),
        CASE(finalize_completes_a_receive_that_was_freed),
        CASE(a_job_that_cannot_start_fails_only_the_call),
        CASE(a_port_that_does_not_accept_fails_the_caller),
        CASE(two_programs_join_over_their_own_socket),
    };
    MPI_Comm parent;
    program = argv[0];
    if (argc == 1 || strchr(argv[1], '_')) return run(argc, argv, MPI_THREAD_SINGLE, cases, LENGTH(cases));
    start(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&parent);
    CHECK(play(argv[1], argv[2], parent));
    return MPI_Finalize();
}
