#include "cli/commands.h"

const Command cp_command = {
    .name = "cp",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
