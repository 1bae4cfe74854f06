/* The node's way to ask control. */
#pragma once

#include "wire/mux.h"

/* Opens a stream to control, waiting until the deadline for it to be connected. */
int link_open(const json_t *request, Deadline deadline, Stream **ret, Error *error);
int link_call(const json_t *request, Deadline deadline, json_t **ret, Error *error);
