/* Makes what a download names beneath one local directory, and nowhere else.
 *
 * The guest chooses the names and the links. So a name is walked from `root` one part at a time,
 * refusing "..", an absolute name and every link on the way, whoever made it. The last part is only
 * ever replaced by a rename, never opened. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Fine if it is there already. */
int target_make_directory(int root, const char *name, Error *error);
int target_make_link(int root, const char *name, const char *text, Error *error);
/* Modes pass through the umask and lose their set-id bits. A directory stays open to its owner. */
int target_finish_directory(int root, const char *name, int mode, int64_t modified_at,
                            Error *error);

/* A file that appears under its name only when it is whole. */
typedef struct TargetFile {
    int folder, fd;
    char draft[48];
    const char *name;
} TargetFile;
#define AUTO_TARGET_FILE(variable)                                                                 \
    CLEANUP(target_file_done) TargetFile variable = {.folder = -1, .fd = -1}
int target_file_open(int root, const char *name, int mode, TargetFile *file, Error *error);
int target_file_commit(TargetFile *file, int64_t modified_at, Error *error);
void target_file_done(TargetFile *file);
