#include "cli/commands.h"

const Command egress_command = {
    .name = "egress",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
