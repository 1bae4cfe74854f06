#include "cli/commands.h"

const Command serve_command = {
    .name = "serve",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
