/* Reads the files that Firecracker writes for a snapshot. It may have put anything in their place.
 * These block: offload them. */
#pragma once

#include "snapshot/delta.h"

#define FIRECRACKER_STATE_MAX (10 * MIB)

/* Whether a file in `folder` has data in exactly the pages that were written. A diff snapshot marks
 * its pages in no other way, and some file systems round them up or turn zeros into holes. */
bool firecracker_output_keeps_holes(const char *folder);

int firecracker_output_copy_state(const char *path, int state_fd, Error *error);
int firecracker_output_check_memory(const char *path, uint64_t size, Error *error);
/* Adds the pages of `path` that differ from `parent_fd`. In a diff, a hole is an unchanged page. */
int firecracker_output_add_changes(const char *path, bool is_diff, int parent_fd, uint64_t size,
                                   Delta *changes, Error *error);
