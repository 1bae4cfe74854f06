#include "cli/commands.h"

const Command secret_command = {
    .name = "secret",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
