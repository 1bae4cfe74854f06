#include "cli/commands.h"

const Command env_command = {
    .name = "env",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
