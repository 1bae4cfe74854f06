/* Runs a program in a sandbox as if it ran here: with our standard streams, signals and terminal.
 */
#pragma once

#include "cli/command.h"

extern const Option program_options[];

typedef struct Program {
    json_t *spec;  /* a CommandSpec */
    bool terminal; /* runs on a terminal that mirrors ours */
    bool json;     /* its output is gathered, and printed as JSON with its exit */
} Program;

int program_read(const Invocation *invocation, char *const *argv, bool terminal, Program *ret,
                 Error *error);
void program_done(Program *program);
#define AUTO_PROGRAM CLEANUP(program_done) Program

/* These return the exit code. */
int program_run(Client *client, const char *sandbox_id, const Program *program, Error *error);
/* Makes a sandbox from the sandbox options, which lives only as long as this call does. */
int program_run_in_new_sandbox(Invocation *invocation, const Program *program, Error *error);
