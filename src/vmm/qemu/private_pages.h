#pragma once

#include "snapshot/delta.h"

#include <sys/types.h>

/* Adds to `changes` each page that a paused process has written in its private mapping of the file
 * that it knows as `path`. */
int private_pages_save(pid_t pid, const char *path, uint64_t size, Delta *changes, Error *error);
