#include "cli/cp/copy.h"

#include "base/task.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUESTS_AT_ONCE 4
#define PROGRESS_INTERVAL_MS 200

typedef struct Run {
    Copy *copy;
    bool directories;
    ItemAction *act;
    size_t next;
    int working;
    Condition changed;
    Error failure;
} Run;

static void warn(const Copy *copy, const char *name, const char *why) {
    AUTO_FREE char *shown = xstrdup(name);
    text_make_printable(shown);
    bool erases = copy->progress->shown_at && isatty(STDERR_FILENO);
    fprintf(stderr, "%sairlock: skipping %s: %s\n", erases ? "\r\033[K" : "", shown, why);
}

void copy_skip_misspelt(Copy *copy, const char *name) {
    warn(copy, name, "its name or target is not UTF-8");
    copy->progress->skipped++;
}

void copy_plan(Copy *copy, const Item *item) {
    if (item->type == FILE_OTHER) {
        warn(copy, item->name, "it is a pipe, socket or device");
        return;
    }
    if ((copy->count & (copy->count - 1)) == 0)
        copy->items = xrealloc(copy->items, (2 * copy->count + 1) * sizeof *item);
    Item *planned = &copy->items[copy->count++];
    *planned = *item;
    planned->name = xstrdup(item->name);
    planned->link_text = xstrdup(item->link_text);
    Progress *progress = copy->progress;
    progress->files_planned += item->type != FILE_DIRECTORY;
    if (item->type == FILE_REGULAR &&
        __builtin_add_overflow(progress->bytes_planned, item->size, &progress->bytes_planned))
        progress->bytes_planned = INT64_MAX;
}

void copy_done(Copy *copy) {
    for (size_t i = 0; i < copy->count; i++) {
        free(copy->items[i].name);
        free(copy->items[i].link_text);
    }
    free(copy->items);
    free(copy->remote_top);
    free(copy->local_top);
    close_at(&copy->local_root);
}

char *copy_base_name(const char *path) {
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    size_t length = end - start;
    return length <= 2 && strspn(path + start, ".") >= length ? NULL
                                                              : xstrndup(path + start, length);
}

char *copy_path(const char *top, const char *name) {
    bool joined = !name[0] || !top[0] || top[strlen(top) - 1] == '/';
    return xasprintf("%s%s%s", top, joined ? "" : "/", name);
}

static void work(void *argument) {
    Run *run = argument;
    Copy *copy = run->copy;
    /* A client keeps one connection alive, so each worker has its own. */
    AUTO_CLIENT Client *client = client_new(client_url(copy->client), client_key(copy->client),
                                            client_ca_file(copy->client));
    while (run->next < copy->count && run->failure.code == 0 && !task_is_cancelled()) {
        const Item *item = &copy->items[run->next++];
        Error error = {0};
        if ((item->type == FILE_DIRECTORY) != run->directories)
            continue;
        if (run->act(copy, client, item, &error) == 0)
            progress_add(copy->progress, !run->directories, 0);
        else if (run->failure.code == 0)
            run->failure = error;
    }
    run->working--;
    condition_wake(&run->changed);
}

int copy_run(Copy *copy, bool directories, ItemAction *act, Error *error) {
    Run run = {.copy = copy, .directories = directories, .act = act, .working = REQUESTS_AT_ONCE};
    Task *workers[REQUESTS_AT_ONCE];
    for (size_t i = 0; i < COUNT(workers); i++)
        workers[i] = task_start(work, &run);
    while (run.working > 0 && run.failure.code == 0)
        if (condition_wait(&run.changed, FOREVER) < 0)
            error_describe(&run.failure, ECANCELED, NULL, "interrupted");
    for (size_t i = 0; i < COUNT(workers); i++)
        task_stop(workers[i]);
    return run.failure.code ? error_copy(error, &run.failure) : 0;
}

int copy_call(const Copy *copy, Client *client, const char *verb, json_t *body, json_t **ret,
              Error *error) {
    json_auto_t *owned = body;
    if (!body)
        return error_set(error, EINVAL, "a path in the sandbox must be UTF-8");
    json_object_set_new(body, "user", json_string(copy->user));
    AUTO_FREE char *route = api_path("/v1/sandboxes/%s/files:%s", copy->sandbox, verb);
    return client_call(client, "POST", route, body, ret, error);
}

const char *entry_final_type(const json_t *entry) {
    const char *type = json_get_string(entry, "file_type");
    return text_equal(type, "symlink") ? json_get_string(entry, "symlink_target_type") : type;
}

static void show(Progress *progress, bool last) {
    progress->shown_at = clock_monotonic_ms();
    double seconds = (double)(progress->shown_at - progress->started_at + 1) / 1e3;
    bool terminal = isatty(STDERR_FILENO);
    fprintf(stderr, "%s%" PRId64 " of %" PRId64 " files, %.1f of %.1f MB, %.1f MB/s%s",
            terminal ? "\r\033[K" : "", progress->files, progress->files_planned,
            (double)progress->bytes / 1e6, (double)progress->bytes_planned / 1e6,
            (double)progress->bytes / 1e6 / seconds, last || !terminal ? "\n" : "");
}

void progress_add(Progress *progress, int64_t files, int64_t bytes) {
    progress->files += files;
    progress->bytes += bytes;
    if (progress->visible && clock_monotonic_ms() - progress->shown_at >= PROGRESS_INTERVAL_MS)
        show(progress, false);
}

void progress_finish(Progress *progress) {
    if (progress->visible && progress->shown_at)
        show(progress, true);
}
