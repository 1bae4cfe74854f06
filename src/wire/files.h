/* Limits and names that the agent's file operations share with the host. */
#pragma once

#define FILE_PATH_MAX 4095
#define FILE_DEPTH_MAX 2048 /* no path is deeper */
#define FILE_METADATA_BYTES_MAX 4096
#define FILE_OWNER_MAX 63 /* bytes in the name of a user or group */
#define FILE_EVENTS_MAX 4096
#define FILE_TRACKED_ROOTS_MAX 8
#define FILE_TRACKED_MAX 16384
#define FILE_TRACKED_BYTES_MAX (2 << 20) /* of their paths */

typedef enum FileType {
    FILE_REGULAR,
    FILE_DIRECTORY,
    FILE_SYMLINK,
    FILE_OTHER
} FileType;

/* A move is FILE_RENAMED for the old name and FILE_CREATED for the new. An upload is FILE_CREATED
 * and FILE_CHMOD if the file is new, then FILE_MODIFIED. */
typedef enum FileEventType {
    FILE_CREATED,
    FILE_MODIFIED,
    FILE_REMOVED,
    FILE_RENAMED,
    FILE_CHMOD,
    FILE_OVERFLOW /* events were lost here; the name is "." */
} FileEventType;

static inline const char *file_type_name(FileType type) {
    return (const char *[]){"file", "directory", "symlink", "other"}[type];
}

static inline const char *file_event_name(FileEventType type) {
    return (const char *[]){"created", "modified", "removed", "renamed", "chmod", "overflow"}[type];
}
