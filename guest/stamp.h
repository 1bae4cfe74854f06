/* Tells whether a file has changed, so that what was read from it can be kept. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Stamp {
    int64_t inode, size, changed_ns;
    bool is_file; /* a regular one, which can be read without blocking */
} Stamp;

/* True if the file differs from when this was last called. */
bool stamp_refresh(Stamp *stamp, const char *path);
