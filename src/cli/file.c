#include "cli/commands.h"

const Command file_command = {
    .name = "file",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
