/* Processes as the native API shows them. */
#pragma once

#include "base/json.h"

/* Reads the "signal" of a request or a frame. */
int signal_read(const json_t *object, int *ret, Error *error);
