/* Groups, communicators, topologies, attributes and info objects. */
#include "check.h"

#include <unistd.h>

static void groups_translate_and_may_be_empty(void) {
    MPI_Group all, reversed, nobody;
    int range[1][3] = {{size - 1, 0, -1}}, ranks[2] = {0, MPI_PROC_NULL}, translated[2], found;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, range, &reversed);
    MPI_Group_translate_ranks(all, 2, ranks, reversed, translated);
    CHECK(translated[0] == size - 1 && translated[1] == MPI_PROC_NULL);
    MPI_Group_compare(all, reversed, &found);
    CHECK(found == (size == 1 ? MPI_IDENT : MPI_SIMILAR));
    MPI_Group_difference(all, reversed, &nobody);
    MPI_Group_rank(nobody, &found);
    CHECK(nobody == MPI_GROUP_EMPTY && found == MPI_UNDEFINED);
    MPI_Group_free(&nobody), MPI_Group_free(&reversed), MPI_Group_free(&all);
    CHECK(nobody == MPI_GROUP_NULL);
}

static void a_split_leaves_out_the_undefined(void) {
    MPI_Comm rest, copy;
    MPI_Request request;
    int place, alike;
    MPI_Comm_split(WORLD, rank ? 7 : MPI_UNDEFINED, -rank, &rest);
    CHECK((rest == MPI_COMM_NULL) == (rank == 0));
    if (rank == 0) return;
    MPI_Comm_idup(rest, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_rank(copy, &place);
    MPI_Comm_compare(rest, copy, &alike);
    CHECK(place == size - 1 - rank && alike == MPI_CONGRUENT);
    MPI_Comm_free(&copy), MPI_Comm_free(&rest);
}

static void a_split_by_type_keeps_its_hints(void) {
    MPI_Comm node;
    MPI_Info hints;
    int length, found;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_assert_no_any_source", "true");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, hints, &node);
    MPI_Info_free(&hints);
    MPI_Comm_get_info(node, &hints);
    MPI_Info_get_valuelen(hints, "mpi_assert_no_any_source", &length, &found);
    CHECK(found && length == 4);
    MPI_Info_free(&hints), MPI_Comm_free(&node);
}

static void a_grid_describes_itself(void) {
    int dims[2] = {0, 1}, periods[2] = {5, 0}, coords[2], kind, from, to;
    MPI_Comm grid;
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &grid);
    MPI_Topo_test(grid, &kind);
    MPI_Cart_get(grid, 2, dims, periods, coords);
    CHECK(kind == MPI_CART && dims[0] == size && periods[0] && !periods[1] && coords[0] == rank);
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    CHECK(from == left && to == right);
    MPI_Cart_shift(grid, 1, 1, &from, &to);
    CHECK(from == MPI_PROC_NULL && to == MPI_PROC_NULL);
    MPI_Comm_free(&grid);
}

static void an_empty_grid_has_a_place_for_no_rank(void) {
    int place;
    MPI_Cart_map(WORLD, 2, (int[]){2, 0}, (int[]){0, 0}, &place);
    CHECK(place == MPI_UNDEFINED);
    MPI_Cart_map(WORLD, 2, (int[]){size, 1}, (int[]){0, 0}, &place);
    CHECK(place == rank);
}

static void a_graph_may_have_weights(void) {
    for (int wanted = 0; wanted < 2; wanted++) {
        int one = 1, weight = 30 + rank, in, out, weighted, from, to, weights[2] = {0, 0};
        MPI_Comm ring;
        MPI_Dist_graph_create(WORLD, 1, &rank, &one, &right, wanted ? &weight : MPI_UNWEIGHTED,
                              MPI_INFO_NULL, 0, &ring);
        MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
        MPI_Dist_graph_neighbors(ring, 1, &from, &weights[0], 1, &to, MPI_UNWEIGHTED);
        CHECK(in == 1 && out == 1 && weighted == wanted && from == left && to == right);
        CHECK(weights[0] == (wanted ? 30 + left : 0));
        MPI_Comm_free(&ring);
    }
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *expected_key) {
    int members;
    MPI_Comm_size(comm, &members);
    CHECK(key == *(int *)expected_key && members == size);
    return ++*(int *)value, MPI_SUCCESS;
}

static void a_freed_key_lives_while_values_are_under_it(void) {
    int key, same_key, deletions = 0, found, *value;
    MPI_Comm first, second;
    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &key, &same_key);
    same_key = key;
    MPI_Comm_set_attr(first, key, &deletions);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_dup(first, &second);
    MPI_Comm_get_attr(second, same_key, &value, &found);
    CHECK(key == MPI_KEYVAL_INVALID && found && value == &deletions);
    MPI_Comm_delete_attr(first, same_key);
    MPI_Comm_free(&first), MPI_Comm_free(&second);
    CHECK(deletions == 2);
}

static void the_highest_tag_can_be_used(void) {
    int *highest, found, word;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &highest, &found);
    CHECK(found && *highest >= 32767);
    MPI_Sendrecv(&rank, 1, MPI_INT, right, *highest, &word, 1, MPI_INT, left, *highest, WORLD, MPI_STATUS_IGNORE);
    CHECK(word == left);
}

static void handles_come_back_from_fortran(void) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(copy)) == copy && MPI_Comm_f2c(MPI_Comm_c2f(WORLD)) == WORLD);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(MPI_DOUBLE_INT)) == MPI_DOUBLE_INT);
    CHECK(MPI_Info_f2c(MPI_Info_c2f(MPI_INFO_ENV)) == MPI_INFO_ENV);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
    MPI_Comm_free(&copy);
}

static void info_values_are_cut_to_the_room_given(void) {
    char text[8] = "xxxxxxx";
    int room = 0, found;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "value");
    MPI_Info_get_string(info, "key", &room, text, &found);
    CHECK(found && room == 6 && text[0] == 'x');
    room = 3;
    MPI_Info_get_string(info, "key", &room, text, &found);
    CHECK(room == 6 && !memcmp(text, "va\0x", 4));
    MPI_Info_get(info, "key", 3, text, &found);
    CHECK(!memcmp(text, "val\0x", 5));
    MPI_Info_get(info, "other", 3, text, &found);
    CHECK(!found && !strcmp(text, "val"));
    MPI_Info_free(&info);
}

static void allocated_memory_is_aligned_as_asked(void) {
    char *memory;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(100, info, &memory);
    CHECK((size_t)memory % 65536 == 0);
    memset(memory, 1, 100);
    MPI_Free_mem(memory);
    MPI_Info_free(&info);
}

/* Under valgrind too, which takes away the vDSO. */
static void the_clock_runs(void) {
    double before = MPI_Wtime();
    usleep(2000);
    CHECK(MPI_Wtime() - before > 0.001 && MPI_Wtick() > 0);
}

static int still_communicate(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    if (rank == 0) puts("cleaned up");
    return MPI_Barrier(WORLD);
}

static void finalizing_deletes_the_attributes_of_self_first(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, still_communicate, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
}

MAIN(MPI_THREAD_SINGLE, CASE(groups_translate_and_may_be_empty), CASE(a_split_leaves_out_the_undefined),
     CASE(a_grid_describes_itself), CASE(a_graph_may_have_weights),
     CASE(an_empty_grid_has_a_place_for_no_rank),
     CASE(a_freed_key_lives_while_values_are_under_it), CASE(the_highest_tag_can_be_used),
     CASE(handles_come_back_from_fortran), CASE(a_split_by_type_keeps_its_hints),
     CASE(info_values_are_cut_to_the_room_given), CASE(allocated_memory_is_aligned_as_asked),
     CASE(the_clock_runs), CASE(finalizing_deletes_the_attributes_of_self_first))
