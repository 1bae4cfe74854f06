/* Change tracking: remembers when each file beneath some roots last changed, and how. */
#include "base/offload.h"
#include "base/text.h"
#include "guest/files/changes.h"
#include "guest/files/glob.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

typedef struct Root {
    char *path;
    Changes *changes;
    Task *task;
} Root;

typedef struct Record {
    char *path;
    const Root *root;
    int64_t changed_at;
    unsigned kinds; /* a bit for each FileEventType */
    UT_hash_handle hh;
} Record;

static struct {
    Lock lock;
    json_t *request; /* NULL while tracking is off */
    Root roots[FILE_TRACKED_ROOTS_MAX];
    size_t root_count;
    Record *records; /* oldest first */
    size_t bytes;
    int64_t observed_since, retained_since;
} ledger;

/* Keeps enabling and disabling apart, without holding up the roots' tasks that they wait for. */
static Lock switching;

static bool any_matches(const json_t *patterns, const char *name) {
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (glob_matches(json_string_value(json_array_get(patterns, i)) ?: "", name))
            return true;
    return false;
}

static bool is_tracked(const char *name) {
    const json_t *included = json_object_get(ledger.request, "include");
    return (json_array_size(included) == 0 || any_matches(included, name)) &&
           !any_matches(json_object_get(ledger.request, "exclude"), name);
}

static void forget(Record *record) {
    ledger.bytes -= strlen(record->path);
    HASH_DEL(ledger.records, record);
    free(record->path);
    free(record);
}

static void note_loss(int64_t up_to) {
    if (ledger.retained_since <= up_to)
        ledger.retained_since = up_to + 1;
}

static void note(const Root *root, const json_t *event, int64_t now) {
    FileEventType type = FILE_CREATED;
    while (!text_equal(json_get_string(event, "type"), file_event_name(type)))
        type++;
    if (type == FILE_OVERFLOW)
        note_loss(now);
    if (type == FILE_OVERFLOW || !is_tracked(json_get_string(event, "name")))
        return;
    const char *path = json_get_string(event, "path");
    Record *record = NULL;
    HASH_FIND_STR(ledger.records, path, record);
    unsigned kinds = 1U << type | (record ? record->kinds : 0);
    if (record)
        forget(record);
    if (type == FILE_REMOVED || type == FILE_RENAMED)
        return;
    record = NEW(Record);
    *record = (Record){.path = xstrdup(path), .root = root, .changed_at = now, .kinds = kinds};
    HASH_ADD_KEYPTR(hh, ledger.records, record->path, strlen(path), record);
    ledger.bytes += strlen(path);
    while (HASH_COUNT(ledger.records) > FILE_TRACKED_MAX || ledger.bytes > FILE_TRACKED_BYTES_MAX) {
        note_loss(ledger.records->changed_at);
        forget(ledger.records);
    }
}

static void catch_up(const Root *root) {
    json_auto_t *events = json_array();
    changes_gather(root->changes, events);
    int64_t now = clock_unix_ms();
    for (size_t i = 0; i < json_array_size(events); i++)
        note(root, json_array_get(events, i), now);
}

static void follow(void *argument) {
    const Root *root = argument;
    while (changes_wait(root->changes) == 0) {
        HOLD_LOCK(&ledger.lock);
        catch_up(root);
    }
}

static void stop_tracking(void) {
    for (size_t i = 0; i < ledger.root_count; i++)
        task_stop(ledger.roots[i].task);
    while (ledger.records)
        forget(ledger.records);
    for (size_t i = 0; i < ledger.root_count; i++) {
        changes_close(ledger.roots[i].changes);
        free(ledger.roots[i].path);
    }
    ledger.root_count = 0;
    json_decref(TAKE(ledger.request));
}

static int add_root(const FileRequest *request, json_t *path) {
    json_auto_t *fields = json_pack("{s:O, s:b}", "path", path, "recursive", true);
    FileRequest watch = *request;
    watch.fields = fields;
    AUTO_FREE char *resolved = NULL;
    TRY(path_from_field(&watch, "path", &resolved));
    watch.path = resolved;
    Root *root = &ledger.roots[ledger.root_count];
    TRY(changes_open(&watch, &root->changes));
    root->path = TAKE(resolved);
    root->task = task_start(follow, root);
    ledger.root_count++;
    return 0;
}

static int start_tracking(const FileRequest *request) {
    ledger.request = json_incref(request->fields);
    ledger.observed_since = ledger.retained_since = clock_unix_ms();
    const json_t *roots = json_object_get(request->fields, "roots");
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(roots) && i < COUNT(ledger.roots); i++)
        result = add_root(request, json_array_get(roots, i));
    if (result < 0)
        stop_tracking();
    return result;
}

static json_t *describe_state(void) {
    if (!ledger.request)
        return json_object();
    return json_pack("{s:I, s:I, s:I}", "observed_since", (json_int_t)ledger.observed_since,
                     "retained_since", (json_int_t)ledger.retained_since, "now",
                     (json_int_t)clock_unix_ms());
}

static int switch_tracking(const FileRequest *request, json_t **ret_state) {
    HOLD_LOCK(&switching);
    if (!json_object_get(request->fields, "roots"))
        stop_tracking();
    else if (!ledger.request)
        TRY(start_tracking(request));
    *ret_state = describe_state();
    return 0;
}

int files_track(FileRequest *request) {
    json_auto_t *state = NULL;
    TRY(switch_tracking(request, &state));
    return stream_send_message(request->stream, state, request->error);
}

typedef struct Report {
    int64_t since;
    json_t *messages;
} Report;

/* Files that have gone with their directory have no event of their own, so each is looked for. */
static int list_records(void *argument) {
    Report *report = argument;
    for (const Record *record = ledger.records; record; record = record->hh.next) {
        struct stat status;
        if (record->changed_at < report->since || lstat(record->path, &status) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        json_array_append_new(report->messages,
                              json_pack("{s:s, s:s, s:I, s:i}", "path", record->path, "root",
                                        record->root->path, "changed_at",
                                        (json_int_t)record->changed_at, "kinds", record->kinds));
    }
    return 0;
}

static void make_report(Report *report) {
    HOLD_LOCK(&switching);
    lock_acquire(&ledger.lock);
    for (size_t i = 0; i < ledger.root_count; i++)
        catch_up(&ledger.roots[i]);
    json_array_append_new(report->messages, describe_state());
    offload(list_records, report);
    lock_release(&ledger.lock);
}

int files_modified(FileRequest *request) {
    json_auto_t *messages = json_array();
    make_report(&(Report){json_get_integer(request->fields, "since"), messages});
    return send_each(request->stream, messages, request->error);
}
