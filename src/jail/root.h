/* A jail's file system. */
#pragma once

#include "base/json.h"

#include <sys/types.h>

/* Replaces the root of our own mount namespace with a read-only one that holds only `mounts`. */
int root_enter(const json_t *mounts, uid_t uid, Error *error);
