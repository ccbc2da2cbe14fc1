/* Strings are bytes, and come back as they were given. These are Latin-1, and not valid UTF-8. */
#include "check.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#define ODD "gr\xfcn\xff"
#define OTHER "gr\xfcn\xfe"

static char text[MPI_MAX_INFO_VAL + 1];
static int length, found;

static void names_keep_their_bytes(void) {
    MPI_Datatype type;
    MPI_Comm_set_name(WORLD, ODD "  ");
    MPI_Comm_get_name(WORLD, text, &length);
    CHECK(length == 5 && !strcmp(text, ODD));
    MPI_Type_dup(MPI_INT, &type);
    MPI_Type_set_name(type, OTHER "  ");
    MPI_Type_get_name(type, text, &length);
    CHECK(length == 5 && !strcmp(text, OTHER));
    MPI_Type_free(&type);
}

static void info_keys_and_values_keep_their_bytes(void) {
    char longest[MPI_MAX_INFO_VAL + 1] = {0};
    MPI_Info given, kept;
    MPI_Info_create(&given);
    MPI_Info_set(given, ODD, OTHER);
    MPI_Info_set(given, OTHER, memset(longest, 0xe9, 1024));
    MPI_Comm_set_info(WORLD, given);
    MPI_Comm_get_info(WORLD, &kept);
    MPI_Info_get_nthkey(kept, 1, text);
    CHECK(!strcmp(text, OTHER));
    MPI_Info_get(kept, ODD, MPI_MAX_INFO_VAL, text, &found);
    CHECK(found && !strcmp(text, OTHER));
    MPI_Info_get(kept, OTHER, MPI_MAX_INFO_VAL, text, &found);
    CHECK(found && !strcmp(text, longest));
    MPI_Info_free(&given), MPI_Info_free(&kept);
}

static void error_strings_keep_their_bytes(void) {
    int class;
    MPI_Add_error_class(&class);
    MPI_Add_error_string(class, ODD);
    MPI_Error_string(class, text, &length);
    CHECK(length == 5 && !strcmp(text, ODD));
}

/* A child names its host in a namespace of its own. */
static void the_processor_name_keeps_its_bytes(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWUTS) || sethostname(ODD, 5)) perror("cannot name a host"), _exit(2);
        MPI_Get_processor_name(text, &length);
        _exit(strcmp(text, ODD) != 0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

MAIN(MPI_THREAD_SINGLE, CASE(names_keep_their_bytes), CASE(info_keys_and_values_keep_their_bytes),
     CASE(error_strings_keep_their_bytes), CASE(the_processor_name_keeps_its_bytes))
