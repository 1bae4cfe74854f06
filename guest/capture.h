/* Reads a process's pipes into its Output, at the pace of its fastest reader. */
#pragma once

#include "guest/process.h"

/* Takes over the descriptors; `errors` may be -1. */
void capture_start(Process *process, int output, int errors);
/* At exit: takes what was written, and no longer waits for children that hold the pipes. */
void capture_finish(Process *process);
void capture_free(Process *process);
