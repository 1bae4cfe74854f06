#include "cli/commands.h"

const Command tenant_command = {
    .name = "tenant",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
