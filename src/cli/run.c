#include "cli/commands.h"

const Command run_command = {
    .name = "run",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
