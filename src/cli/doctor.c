#include "cli/commands.h"

const Command doctor_command = {
    .name = "doctor",
    .summary = "Not available yet",
    .subcommands = (const Command *const[]){NULL},
};
