/* Lists a tree depth first, a batch at a time, so that a slow reader holds little memory. */
#include "base/offload.h"
#include "guest/files/request.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#define BATCH_ENTRIES 128

typedef struct Level {
    char *path;
    struct dirent **items;
    int count, next;
    int64_t depth;
    struct Level *parent;
} Level;

typedef struct Listing {
    FileRequest *request;
    Level *level;
    json_t *batch;
} Listing;

static int is_listed(const struct dirent *item) {
    return strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0 &&
           draft_kind(item->d_name) == DRAFT_NONE;
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int enter(Listing *listing, const char *path) {
    struct dirent **items = NULL;
    int count = scandir(path, &items, is_listed, by_name);
    if (count < 0)
        return path_failure(listing->request->error, "list", path);
    Level *parent = listing->level;
    listing->level = NEW(Level);
    *listing->level =
        (Level){xstrdup(path), items, count, 0, parent ? parent->depth + 1 : 1, parent};
    return 0;
}

static void leave(Listing *listing) {
    Level *level = listing->level;
    listing->level = level->parent;
    for (int i = 0; i < level->count; i++)
        free(level->items[i]);
    free(level->items);
    free(level->path);
    free(level);
}

static void listing_done(Listing *listing) {
    while (listing->level)
        leave(listing);
    json_decref(listing->batch);
}

static int add_next(Listing *listing) {
    FileRequest *request = listing->request;
    Level *level = listing->level;
    AUTO_FREE char *path = path_join(level->path, level->items[level->next++]->d_name);
    json_t *entry = entry_describe(path, &request->owners);
    if (!entry)
        return errno == ENAMETOOLONG ? path_failure(request->error, "list", path) : 0;
    json_array_append_new(listing->batch, entry);
    if (level->depth >= json_get_integer(request->fields, "depth") ||
        strcmp(json_get_string(entry, "type"), file_type_name(FILE_DIRECTORY)) != 0)
        return 0;
    int result = enter(listing, path);
    return result == -ENOENT ? 0 : result; /* removed meanwhile */
}

static int fill_batch(void *argument) {
    Listing *listing = argument;
    if (!listing->level)
        TRY(enter(listing, listing->request->path));
    json_array_clear(listing->batch);
    while (listing->level && json_array_size(listing->batch) < BATCH_ENTRIES) {
        if (listing->level->next == listing->level->count)
            leave(listing);
        else
            TRY(add_next(listing));
    }
    return 0;
}

int files_list(FileRequest *request) {
    CLEANUP(listing_done) Listing listing = {request, NULL, json_array()};
    do {
        TRY(offload(fill_batch, &listing));
        TRY(send_each(request->stream, listing.batch, request->error));
    } while (listing.level && !task_is_cancelled());
    return 0;
}
