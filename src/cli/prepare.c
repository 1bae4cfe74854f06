#include "cli/commands.h"

const Command prepare_command = {
    .name = "prepare",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
