#include "cli/commands.h"

const Command shell_command = {
    .name = "shell",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
