/* Watches that stream their events, and watchers that keep them until they are collected. */
#include "base/id.h"
#include "base/text.h"
#include "guest/files/changes.h"

#include <stdlib.h>

#define WATCHERS_MAX 64
#define WATCHER_ABANDONED_MS (10 * 60 * 1000)

typedef struct Watcher {
    Id id;
    Changes *changes;
    json_t *events;
    int64_t collected_at;
    Lock lock;
    int collectors;
    Condition collected;
    Task *task;
    LIST_ENTRY(Watcher) link;
} Watcher;

static LIST_HEAD(, Watcher) watchers;

int files_watch(FileRequest *request) {
    CLEANUP(changes_close_at) Changes *changes = NULL;
    TRY(changes_open(request, &changes));
    TRY(stream_send_packed(request->stream, request->error, "{}"));
    while (changes_wait(changes) == 0) {
        json_auto_t *events = json_array();
        changes_gather(changes, events);
        TRY(send_each(request->stream, events, request->error));
    }
    return 0;
}

/* Gathers as things happen, so that new directories are watched from their start. */
static void keep_gathering(void *argument) {
    Watcher *watcher = argument;
    while (changes_wait(watcher->changes) == 0) {
        HOLD_LOCK(&watcher->lock);
        changes_gather(watcher->changes, watcher->events);
    }
}

static void watcher_remove(Watcher *watcher) {
    TASK_SHIELD;
    LIST_REMOVE(watcher, link);
    task_stop(watcher->task);
    while (watcher->collectors > 0)
        condition_wait(&watcher->collected, FOREVER);
    changes_close(watcher->changes);
    json_decref(watcher->events);
    free(watcher);
}

/* Clients may vanish without removing theirs, so one that is long unused gives way. */
static int make_room(Error *error) {
    for (;;) {
        size_t count = 0;
        Watcher *watcher, *idlest = NULL;
        LIST_FOREACH (watcher, &watchers, link) {
            count++;
            if (!idlest || watcher->collected_at < idlest->collected_at)
                idlest = watcher;
        }
        if (count < WATCHERS_MAX)
            return 0;
        if (clock_monotonic_ms() - idlest->collected_at < WATCHER_ABANDONED_MS)
            return error_set(error, EDQUOT, "a sandbox can have %d watchers at most", WATCHERS_MAX);
        watcher_remove(idlest);
    }
}

int files_create_watcher(FileRequest *request) {
    CLEANUP(changes_close_at) Changes *changes = NULL;
    TRY(changes_open(request, &changes));
    TRY(make_room(request->error));
    Watcher *watcher = NEW(Watcher);
    watcher->id = id_from(json_get_string(request->fields, "id"));
    watcher->changes = TAKE(changes);
    watcher->events = json_array();
    watcher->collected_at = clock_monotonic_ms();
    watcher->task = task_start(keep_gathering, watcher);
    LIST_INSERT_HEAD(&watchers, watcher, link);
    return stream_send_packed(request->stream, request->error, "{}");
}

static int watcher_find(const json_t *request, Watcher **ret, Error *error) {
    const char *id = json_get_string(request, "id");
    LIST_FOREACH (*ret, &watchers, link) {
        if (text_equal((*ret)->id.text, id))
            return 0;
    }
    error_describe(error, ENOENT, NULL, "there is no watcher %s", id ? id : "");
    error_set_reason(error, "watcher");
    return -ENOENT;
}

static json_t *take_events(Watcher *watcher) {
    HOLD_LOCK(&watcher->lock);
    changes_gather(watcher->changes, watcher->events);
    json_t *events = watcher->events;
    watcher->events = json_array();
    watcher->collected_at = clock_monotonic_ms();
    return events;
}

int files_collect_watcher(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    Watcher *watcher = NULL;
    TRY(watcher_find(request, &watcher, error));
    watcher->collectors++;
    json_auto_t *events = take_events(watcher);
    watcher->collectors--;
    condition_wake(&watcher->collected);
    return send_each(stream, events, error);
}

int files_remove_watcher(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    Watcher *watcher = NULL;
    TRY(watcher_find(request, &watcher, error));
    watcher_remove(watcher);
    return stream_send_packed(stream, error, "{}");
}
