/* How C's arguments reach the collectives: in place, ignored, large and in each form. */
#include "check.h"

enum { MOST = 8 };
static MPI_Request request;

/* Runs a collective as blocking, nonblocking or persistent, as `form` says. */
#define IN_FORM(blocking, nonblocking, ...)                                        \
    do {                                                                           \
        if (form == 0) MPI_##blocking(__VA_ARGS__);                                \
        if (form == 1) MPI_##nonblocking(__VA_ARGS__, &request);                   \
        if (form == 2) MPI_##blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &request); \
        if (form == 2) MPI_Start(&request);                                        \
        if (form > 0) MPI_Wait(&request, MPI_STATUS_IGNORE);                       \
        if (form == 2) MPI_Request_free(&request);                                 \
    } while (0)
#define EACH_FORM for (int form = 0; form < 3; form++)
#define EACH_RANK(r) for (int r = 0; r < size; r++)
#define IGNORED NULL, -1, MPI_DATATYPE_NULL

static void only_the_root_needs_the_root_s_arguments(void) {
    int root = size - 1, all[MOST], counts[MOST], places[MOST];
    EACH_RANK(r) counts[r] = 1, places[r] = size - 1 - r;
    EACH_FORM {
        int mine = all[rank] = 10 * rank + form, sum = rank;
        if (rank == root) {
            IN_FORM(Gather, Igather, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, all, 1, MPI_INT, root, WORLD);
            EACH_RANK(r) CHECK(all[r] == 10 * r + form);
            IN_FORM(Scatterv, Iscatterv, all, counts, places, MPI_INT, &mine, 1, MPI_INT, root, WORLD);
            IN_FORM(Gatherv, Igatherv, &mine, 1, MPI_INT, all, counts, places, MPI_INT, root, WORLD);
            IN_FORM(Scatter, Iscatter, all, 1, MPI_INT, &mine, 1, MPI_INT, root, WORLD);
            IN_FORM(Reduce, Ireduce, MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, root, WORLD);
            CHECK(sum == size * (size - 1) / 2);
        } else {
            IN_FORM(Gather, Igather, &mine, 1, MPI_INT, IGNORED, root, WORLD);
            IN_FORM(Scatterv, Iscatterv, NULL, NULL, NULL, MPI_DATATYPE_NULL, &mine, 1, MPI_INT, root, WORLD);
            CHECK(mine == 10 * (size - 1 - rank) + form);
            IN_FORM(Gatherv, Igatherv, &mine, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, root, WORLD);
            IN_FORM(Scatter, Iscatter, IGNORED, &mine, 1, MPI_INT, root, WORLD);
            IN_FORM(Reduce, Ireduce, &sum, NULL, 1, MPI_INT, MPI_SUM, root, WORLD);
        }
        CHECK(mine == 10 * rank + form);
    }
}

static void every_rank_can_work_in_place(void) {
    int all[MOST], counts[MOST], bytes[MOST];
    MPI_Datatype types[MOST];
    EACH_RANK(r) counts[r] = 1, bytes[r] = r * sizeof(int), types[r] = MPI_INT;
    EACH_FORM {
        all[rank] = rank;
        IN_FORM(Allgather, Iallgather, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, 1, MPI_INT, WORLD);
        IN_FORM(Alltoall, Ialltoall, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, 1, MPI_INT, WORLD);
        EACH_RANK(r) CHECK(all[r] == rank);
        IN_FORM(Alltoallw, Ialltoallw, MPI_IN_PLACE, NULL, NULL, NULL, all, counts, bytes, types, WORLD);
        EACH_RANK(r) CHECK(all[r] == r);
        IN_FORM(Reduce_scatter, Ireduce_scatter, MPI_IN_PLACE, all, counts, MPI_INT, MPI_SUM, WORLD);
        CHECK(all[0] == size * rank);
        IN_FORM(Scan, Iscan, MPI_IN_PLACE, all, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(all[0] == size * rank * (rank + 1) / 2);
        IN_FORM(Exscan, Iexscan, &right, rank ? all : all + 1, 1, MPI_INT, MPI_MAX, WORLD);
        CHECK(all[0] == rank);
    }
}

static void large_count_forms_read_wide_arrays(void) {
    int out[MOST], in[MOST];
    MPI_Count counts[MOST];
    MPI_Aint places[MOST];
    EACH_RANK(r) out[r] = 10 * rank + r, counts[r] = 1, places[r] = r;
    MPI_Alltoallv_c(out, counts, places, MPI_INT, in, counts, places, MPI_INT, WORLD);
    EACH_RANK(r) CHECK(in[r] == 10 * r + rank);
    MPI_Iallgatherv_c(&right, 1, MPI_INT, in, counts, places, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EACH_RANK(r) CHECK(in[r] == (r + 1) % size);
}

static void the_groups_of_an_intercommunicator_may_differ_in_size(void) {
    if (size < 2) return;
    int alone = rank == 0, all[MOST], counts[MOST], places[MOST], word;
    MPI_Comm side, inter;
    MPI_Comm_split(WORLD, alone, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, alone, 0, &inter);
    EACH_RANK(r) counts[r] = 1, places[r] = r;
    EACH_FORM {
        if (alone) IN_FORM(Gatherv, Igatherv, IGNORED, all, counts, places, MPI_INT, MPI_ROOT, inter);
        else IN_FORM(Gatherv, Igatherv, &rank, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, inter);
        for (int r = 1; alone && r < size; r++) CHECK(all[r - 1] == r);
        word = rank == 1 ? 40 + form : 0;
        IN_FORM(Bcast, Ibcast, &word, 1, MPI_INT, alone ? 0 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, inter);
        CHECK(word == (rank < 2 ? 40 + form : 0));
        IN_FORM(Allreduce, Iallreduce, &rank, &word, 1, MPI_INT, MPI_MAX, inter);
        CHECK(word == (alone ? size - 1 : 0));
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&side);
}

static void neighbours_on_a_line_skip_its_ends(void) {
    int open = 0, out[2] = {10 * rank, 10 * rank + 1}, counts[2] = {1, 1};
    MPI_Aint bytes[2] = {0, sizeof(int)};
    MPI_Datatype types[2] = {MPI_INT, MPI_INT};
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, &open, 0, &line);
    EACH_FORM {
        int in[2] = {-1, -1};
        IN_FORM(Neighbor_alltoallw, Ineighbor_alltoallw, out, counts, bytes, types, in, counts, bytes, types, line);
        CHECK(in[0] == (rank > 0 ? 10 * left + 1 : -1) && in[1] == (right > 0 ? 10 * right : -1));
    }
    MPI_Comm_free(&line);
}

MAIN(MPI_THREAD_SINGLE, CASE(only_the_root_needs_the_root_s_arguments),
     CASE(every_rank_can_work_in_place), CASE(large_count_forms_read_wide_arrays),
     CASE(the_groups_of_an_intercommunicator_may_differ_in_size),
     CASE(neighbours_on_a_line_skip_its_ends))
