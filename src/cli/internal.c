#include "cli/commands.h"

const Command internal_command = {
    .name = "internal",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
