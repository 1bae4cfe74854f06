/* Whole files and folders. All of these block: from a task, use them on small files only. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* The contents end in an extra NUL. `ret_length` may be NULL. Past `length_max` it is -EMSGSIZE. */
int file_read(const char *path, size_t length_max, char **ret, size_t *ret_length, Error *error);
/* Writes in place without syncing, as /proc and /sys need. */
int file_write(const char *path, const char *text, Error *error);
/* Replaces the file atomically and durably. */
int file_replace(const char *path, const void *bytes, size_t length, mode_t mode, Error *error);
int fd_write_all(int fd, const void *bytes, size_t length, Error *error);
bool file_exists(const char *path);

/* Makes the folder and its parents. */
int folder_make(const char *path, mode_t mode, Error *error);
/* Removes a file or a tree, following no link and crossing no mount. A missing path succeeds. */
int tree_remove(const char *path, Error *error);
