/* Parsing a command's arguments, and describing them. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

/* `argv[0]` is the command's name. Fills in the options and operands. */
int options_parse(const Command *command, int argc, char **argv, Invocation *invocation,
                  Error *error);
/* `path` is the command with its parents: "airlock sandbox list". */
void help_print(FILE *out, const Command *command, const char *path);
