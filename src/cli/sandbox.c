#include "cli/commands.h"

const Command sandbox_command = {
    .name = "sandbox",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
