#pragma once

#include "base/error.h"

/* Runs `function` in a task, which SIGTERM or SIGINT cancels. Returns what it returns. */
int run_until_signal(int (*function)(void *argument, Error *error), void *argument, Error *error);
