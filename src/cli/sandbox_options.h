/* The options that describe a new sandbox. */
#pragma once

#include "cli/command.h"

extern const Option sandbox_options[];

/* The body of POST /v1/sandboxes. */
int sandbox_options_read(const Invocation *invocation, json_t **ret, Error *error);
