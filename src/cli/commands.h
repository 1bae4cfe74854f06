/* Every top-level command. Each is defined in the file of its name. */
#pragma once

#include "cli/command.h"

extern const Command bench_command, cp_command, doctor_command, egress_command, env_command,
    file_command, forward_command, internal_command, policy_command, prepare_command, run_command,
    sandbox_command, secret_command, serve_command, share_command, shell_command, tenant_command;
