/* The tool information interface. It is run with OXMPI_TUNE=wait.spin_polls=77. */
#include "check.h"

static void a_tuning_parameter_is_read_but_not_written(void) {
    int index, count, provided;
    char value[16];
    MPI_T_cvar_handle handle;
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    CHECK(MPI_T_cvar_get_index("OXMPI_BTL", &index) == MPI_SUCCESS);
    CHECK(MPI_T_cvar_get_index("wait.spin_polls", &index) == MPI_SUCCESS);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    CHECK(count == 3 && MPI_T_cvar_read(handle, value) == MPI_SUCCESS && !strcmp(value, "77"));
    CHECK(MPI_T_cvar_write(handle, "1") == MPI_T_ERR_CVAR_SET_NEVER);
    MPI_T_cvar_handle_free(&handle);
    CHECK(MPI_T_cvar_read(handle, value) == MPI_T_ERR_INVALID_HANDLE);
    MPI_T_finalize();
}

static void exchange(int times) {
    for (int i = 0; i < times; i++) MPI_Sendrecv_replace(&i, 1, MPI_INT, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
}

static void a_counter_counts_only_while_it_is_started(void) {
    int index, count, provided;
    unsigned long long sent;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_get_index("messages_sent", MPI_T_PVAR_CLASS_COUNTER, &index);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    exchange(3);
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    exchange(5);
    MPI_T_pvar_stop(session, handle);
    exchange(7);
    CHECK(MPI_T_pvar_readreset(session, handle, &sent) == MPI_SUCCESS && sent == 5);
    CHECK(MPI_T_pvar_read(session, handle, &sent) == MPI_SUCCESS && sent == 0);
    MPI_T_pvar_session_free(&session);
    CHECK(MPI_T_pvar_read(session, handle, &sent) == MPI_T_ERR_INVALID_SESSION);
    MPI_T_finalize();
}

MAIN(MPI_THREAD_SINGLE, CASE(a_tuning_parameter_is_read_but_not_written), CASE(a_counter_counts_only_while_it_is_started))
