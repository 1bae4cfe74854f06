/* The limits on the two maps that clients attach to things. NULL passes. */
#pragma once

#include "base/json.h"

/* 256 strings; names of 128 bytes, values of 8 KiB, 64 KiB in all. */
int environment_check(json_t *environment, Error *error);
/* 64 strings, integers or booleans; keys of 128 bytes, strings of 1 KiB, 16 KiB in all. */
int metadata_check(json_t *metadata, Error *error);
