#include "cli/commands.h"

const Command share_command = {
    .name = "share",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
