/* What MPI says of a process's surroundings does not change at initialisation. */
#include "check.h"

#include <unistd.h>

static MPI_Info before;
static char folder[] = "/tmp/oxmpi-\xe9-XXXXXX";

static const char *value_of(MPI_Info info, const char *key, char *value) {
    int found;
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    CHECK(found);
    return value;
}

static void the_keys_and_values_are_the_same_before_and_after(void) {
    char key[MPI_MAX_INFO_KEY + 1], then[MPI_MAX_INFO_VAL + 1], now[MPI_MAX_INFO_VAL + 1];
    int counts[2];
    MPI_Info after;
    MPI_Info_create_env(0, NULL, &after);
    MPI_Info_get_nkeys(before, &counts[0]), MPI_Info_get_nkeys(after, &counts[1]);
    CHECK(counts[0] == counts[1]);
    for (int i = 0; i < counts[0]; i++) {
        MPI_Info_get_nthkey(before, i, key);
        CHECK(!strcmp(value_of(before, key, then), value_of(after, key, now)));
        CHECK(!strcmp(then, value_of(MPI_INFO_ENV, key, now)));
    }
    CHECK(atoi(value_of(before, "maxprocs", then)) == size);
    MPI_Info_free(&after);
}

static void the_working_folder_keeps_its_bytes(void) {
    char value[MPI_MAX_INFO_VAL + 1];
    CHECK(strstr(value_of(before, "wdir", value), folder + strlen("/tmp")) != NULL);
}

int main(int argc, char **argv) {
    const struct test_case cases[] = {CASE(the_keys_and_values_are_the_same_before_and_after),
                                      CASE(the_working_folder_keeps_its_bytes)};
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    MPI_Info_create_env(argc, argv, &before);
    CHECK(chdir("/") == 0 && rmdir(folder) == 0);
    return run(argc, argv, MPI_THREAD_SINGLE, cases, LENGTH(cases));
}
