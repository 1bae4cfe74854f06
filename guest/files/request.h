/* What the file operations share.
 *
 * Any path may lead to a disk or a FUSE server that stalls, so every call that takes one runs on a
 * worker thread. Pipes and devices are opened without blocking and waited for on the loop. */
#pragma once

#include "guest/account.h"
#include "wire/files.h"
#include "wire/mux.h"

#include <sys/stat.h>

/* The names of the last few owners, so that a listing does not read /etc/passwd for each entry. */
typedef struct NameCache {
    struct {
        uint32_t id;
        char name[64];
    } slots[8];
} NameCache;

typedef struct Owners {
    NameCache users, groups;
} Owners;

typedef struct FileRequest {
    Stream *stream;
    json_t *fields;
    Account account;
    char *path; /* absolute, without "." or ".." */
    Owners owners;
    Error *error;
} FileRequest;

typedef int FileOperation(FileRequest *request);
/* These run on a worker, and the reply describes the path afterwards. */
FileOperation files_change, files_make_directory, files_make_link, files_move, files_remove;
/* These run in the stream's task. */
FileOperation files_list, files_read, files_write, files_watch, files_create_watcher;
FileOperation files_track, files_modified;
StreamHandler files_collect_watcher, files_remove_watcher;

/* Sends each of the array's objects as a message. */
int send_each(Stream *stream, const json_t *messages, Error *error);

/* paths.c */

/* The request's field `key` as a clean absolute path. */
int path_from_field(const FileRequest *request, const char *key, char **ret);
char *path_join(const char *folder, const char *name);
char *path_parent(const char *path);
/* Makes the missing folders above `path`, for the request's user. */
int path_make_parents(const FileRequest *request, const char *path);
int path_make_folder(const FileRequest *request, const char *path);
/* Describes errno as control/files/files.h promises: "cannot VERB PATH: CAUSE". */
int path_describe_failure(Error *error, const char *verb, const char *path);
#define path_failure(...) error_negative(path_describe_failure(__VA_ARGS__))

/* A file is made under a draft's name and then renamed. Listings and watches leave drafts out. */
typedef enum DraftKind {
    DRAFT_NONE,
    DRAFT_NEW = 'n',
    DRAFT_REPLACEMENT = 'r',
    DRAFT_MOVED = 'm'
} DraftKind;
char *draft_beside(const char *path, DraftKind kind);
DraftKind draft_kind(const char *name);

/* entry.c */

/* NULL, with errno set, if the path cannot be examined. */
json_t *entry_describe(const char *path, Owners *owners);
int64_t entry_modified_at(const struct stat *status);
/* A user's or a group's id, from its name or number. */
int owner_find(const char *name, bool is_group, uint32_t *ret, Error *error);

/* attributes.c */

/* Applies the request's "owner", "group", "mode", "metadata" and "modified_at". */
int attributes_apply(const FileRequest *request, const char *path);
/* Gives `target` the owner, mode and xattrs of `source`, as far as its file system keeps them. */
void attributes_copy(const char *source, const struct stat *status, const char *target);
void metadata_clear(const char *path);
/* NULL if there is none. */
json_t *metadata_read(const char *path);

/* tree.c */

int tree_delete(const char *path, Error *error);
/* Keeps owners, modes and times. `target` may be a folder that exists. */
int tree_copy(const char *source, const char *target, Error *error);
