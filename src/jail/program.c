/* Finds the files that a program needs in an otherwise empty root. */
#include "jail/jail.h"

#include "base/subprocess.h"

#include <stdlib.h>
#include <string.h>

#define LOADER "/lib64/ld-linux-x86-64.so.2"

static void add(JailMount **mounts, size_t *count, const char *path) {
    *mounts = xrealloc(*mounts, (*count + 1) * sizeof **mounts);
    char *copy = xstrdup(path);
    (*mounts)[(*count)++] = (JailMount){.source = copy, .target = copy};
}

int jail_program_mounts(const char *program, JailMount **ret, size_t *ret_count, Error *error) {
    const char *const no_environment[] = {NULL};
    Subprocess loader = {.argv = (const char *[]){LOADER, "--verify", program, NULL},
                         .environment = no_environment,
                         .timeout_ms = 60000};
    AUTO_FREE char *verdict = NULL;
    AUTO_FREE char *listing = NULL;
    if (subprocess_run(&loader, &verdict, NULL) == 0) { /* else it is static */
        loader.argv = (const char *[]){LOADER, "--list", program, NULL};
        TRY(subprocess_run(&loader, &listing, error));
    }
    *ret = NULL;
    *ret_count = 0;
    add(ret, ret_count, program);
    /* Lines are "NAME => /PATH (ADDRESS)", or "/PATH (ADDRESS)" for the loader. */
    for (char *rest = listing, *word; listing && (word = strtok_r(rest, " \t\n", &rest));)
        if (word[0] == '/')
            add(ret, ret_count, word);
    return 0;
}

void jail_mounts_free(JailMount *mounts, size_t count) {
    for (size_t i = 0; i < count; i++)
        free((char *)mounts[i].source);
    free(mounts);
}
