/* The difference between two versions of a memory or disk file. These block: offload them.
 *
 * Format 1, little-endian: "AIRDELTA", u32 version, u32 zero, u64 size of the whole file; then
 * extents of u64 offset, u64 length and that many bytes; then an extent of length 0, which marks
 * the end. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct Delta Delta;

int delta_create(const char *path, uint64_t whole_size, Delta **ret, Error *error);
int delta_add(Delta *delta, uint64_t offset, const void *bytes, size_t length, Error *error);
/* Adds the blocks in which `changed_path` differs from `parent_path`. */
int delta_add_differences(Delta *delta, const char *parent_path, const char *changed_path,
                          Error *error);
/* Ends the file and syncs it. */
int delta_finish(Delta *delta, Error *error);
void delta_free(Delta *delta);
DEFINE_CLEANUP(Delta, delta_free)

/* Writes `merged_path`: the parent with the delta applied. */
int delta_merge(const char *parent_path, const char *delta_path, const char *merged_path,
                Error *error);
