#include "cli/commands.h"

const Command policy_command = {
    .name = "policy",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
