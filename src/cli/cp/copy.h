/* One tree's copy to or from a sandbox: first a plan, then a few requests at a time. */
#pragma once

#include "cli/client/client.h"
#include "wire/files.h"

typedef struct Item {
    char *name; /* within the tree; "" for its top */
    FileType type;
    int mode;
    int64_t size, modified_at;
    char *link_text;
} Item;

typedef struct Progress {
    int64_t files, files_planned;
    int64_t bytes, bytes_planned;
    int64_t skipped; /* for a name that cannot be copied */
    int64_t started_at, shown_at;
    bool visible;
} Progress;

typedef struct Copy {
    Client *client;
    const char *sandbox, *user;
    Progress *progress;
    char *remote_top;
    char *local_top; /* a download's is within `local_root`, and "" for that itself */
    int local_root;
    Item *items; /* a directory comes before what it holds */
    size_t count;
} Copy;

/* As cp -R: a `destination` that is a directory gets the source under its own name, unless that
 * name is "." and so stands for its contents. `several` requires such a directory. */
int copy_upload(Copy *copy, const char *source, const char *destination, bool several,
                Error *error);
int copy_download(Copy *copy, const char *source, const char *destination, bool several,
                  Error *error);
void copy_done(Copy *copy);

/* Copies the strings. Anything but a file, directory or link is left out with a warning. */
void copy_plan(Copy *copy, const Item *item);
void copy_skip_misspelt(Copy *copy, const char *name);
/* The last part of `path`, or NULL if that is ".", ".." or missing. */
char *copy_base_name(const char *path);
char *copy_path(const char *top, const char *name);

typedef int ItemAction(Copy *copy, Client *client, const Item *item, Error *error);
/* Acts on either the directories or the rest. The first failure stops it. */
int copy_run(Copy *copy, bool directories, ItemAction *act, Error *error);

/* POSTs files:`verb` with `body`, which it takes over, adding the user. */
int copy_call(const Copy *copy, Client *client, const char *verb, json_t *body, json_t **ret,
              Error *error);
/* The type of what a FileInfo describes, after following a link. NULL if that leads nowhere. */
const char *entry_final_type(const json_t *entry);

void progress_add(Progress *progress, int64_t files, int64_t bytes);
void progress_finish(Progress *progress);
