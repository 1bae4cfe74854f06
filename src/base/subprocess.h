/* Other programs, started and waited for from tasks. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#include <sys/types.h>

typedef struct Subprocess {
    const char *const *argv;        /* argv[0] is looked up in PATH */
    const char *folder;             /* NULL: ours */
    const char *const *environment; /* NULL: ours */
    int64_t timeout_ms;             /* 0: none */
} Subprocess;

/* Runs it to its end, in a process group of its own that is ended on a timeout or a cancel. With
 * `ret_output`, the first 64 KiB of its output and errors are captured, and a failure quotes their
 * last line; otherwise both go to our standard error. */
int subprocess_run(const Subprocess *subprocess, char **ret_output, Error *error);

/* Reaps the child that `pidfd` refers to. Gives its wait status, -ETIMEDOUT or -ECANCELED. */
int child_wait(int pidfd, Deadline deadline);

typedef struct ExitDescription {
    char text[48];
} ExitDescription;
/* "exited with status 1", "was killed by signal 9". */
ExitDescription exit_describe(int status);

/* The path of a program in PATH or the sbin folders, for the caller to free; or NULL. */
char *program_find(const char *name);
/* Replaces this process with the running binary, even if its file has since been replaced. */
void self_execute(const char *const *argv);
