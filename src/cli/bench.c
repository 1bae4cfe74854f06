#include "cli/commands.h"

const Command bench_command = {
    .name = "bench",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
