#include "cli/commands.h"

const Command forward_command = {
    .name = "forward",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
