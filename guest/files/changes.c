#include "guest/files/changes.h"

#include "base/offload.h"
#include "base/text.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uthash.h>

#define WATCHED                                                                                    \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF |     \
     IN_ONLYDIR | IN_EXCL_UNLINK)

typedef struct Folder {
    int descriptor;
    char *name; /* relative to the root, which is "." */
    UT_hash_handle hh;
} Folder;

struct Changes {
    int fd;
    char *root;
    bool recursive, with_entries;
    Folder *folders;
    struct {
        uint32_t cookie;
        DraftKind kind;
    } renamed_drafts[8]; /* the two records of a rename come close together */
    Owners owners;
    json_t *events; /* while gathering */
    Error *error;   /* while opening */
};

static char *full_path(const Changes *changes, const char *name) {
    return text_equal(name, ".") ? xstrdup(changes->root) : path_join(changes->root, name);
}

static char *child_name(const char *folder, const char *name) {
    return text_equal(folder, ".") ? xstrdup(name) : path_join(folder, name);
}

static void emit(Changes *changes, FileEventType type, const char *name) {
    size_t count = json_array_size(changes->events);
    if (!changes->events || count > FILE_EVENTS_MAX)
        return;
    if (count == FILE_EVENTS_MAX || type == FILE_OVERFLOW) {
        type = FILE_OVERFLOW;
        name = ".";
    }
    AUTO_FREE char *path = full_path(changes, name);
    bool described = changes->with_entries && type != FILE_REMOVED && type != FILE_RENAMED;
    json_t *event = json_pack("{s:s, s:o, s:o, s:o*}", "type", file_event_name(type), "name",
                              json_lossy_string(name, strlen(name)), "path",
                              json_lossy_string(path, strlen(path)), "entry",
                              described ? entry_describe(path, &changes->owners) : NULL);
    /* A run of writes to one file that nobody has collected is one event. */
    const json_t *last = json_array_get(changes->events, count - 1);
    if (type == FILE_MODIFIED && text_equal(json_get_string(last, "name"), name) &&
        text_equal(json_get_string(last, "type"), file_event_name(type)))
        json_array_set_new(changes->events, count - 1, event);
    else
        json_array_append_new(changes->events, event);
}

static Folder *find_folder(const Changes *changes, int descriptor) {
    Folder *folder = NULL;
    HASH_FIND_INT(changes->folders, &descriptor, folder);
    return folder;
}

static void forget_folder(Changes *changes, Folder *folder) {
    HASH_DEL(changes->folders, folder);
    free(folder->name);
    free(folder);
}

static int watch_folder(Changes *changes, const char *name) {
    AUTO_FREE char *path = full_path(changes, name);
    uint32_t mask = WATCHED | (text_equal(name, ".") ? 0 : IN_DONT_FOLLOW);
    int descriptor = inotify_add_watch(changes->fd, path, mask);
    if (descriptor < 0 && errno == ENOSPC)
        return error_set(changes->error, EDQUOT,
                         "%s has more directories than fs.inotify.max_user_watches allows",
                         changes->root);
    if (descriptor < 0)
        return path_failure(changes->error, "watch", path);
    Folder *folder = find_folder(changes, descriptor);
    if (!folder) {
        folder = NEW(Folder);
        folder->descriptor = descriptor;
        HASH_ADD_INT(changes->folders, descriptor, folder);
    }
    free(folder->name);
    folder->name = xstrdup(name);
    return 0;
}

/* What a new directory came to hold before its watch began has no records, so it is announced. */
static int watch_below(Changes *changes, const char *name) {
    AUTO_FREE char *top = full_path(changes, name);
    char *roots[] = {top, NULL};
    int options = FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV;
    FTS *walk = fts_open(roots, options | (changes->events ? 0 : FTS_NOSTAT), NULL);
    if (!walk)
        return 0;
    int result = 0;
    for (FTSENT *item; result != -EDQUOT && (item = fts_read(walk));) {
        if (item->fts_level == 0 || item->fts_info == FTS_DP)
            continue;
        if (draft_kind(item->fts_name) != DRAFT_NONE) {
            fts_set(walk, item, FTS_SKIP);
            continue;
        }
        const char *rest = item->fts_path + strlen(top);
        AUTO_FREE char *inner = child_name(name, rest + (*rest == '/'));
        emit(changes, FILE_CREATED, inner);
        if (item->fts_info == FTS_D)
            result = watch_folder(changes, inner);
        else if (changes->events && item->fts_info == FTS_F && item->fts_statp->st_size > 0)
            emit(changes, FILE_MODIFIED, inner);
    }
    fts_close(walk);
    return result == -EDQUOT ? result : 0;
}

static void unwatch_tree(Changes *changes, const char *name) {
    Folder *folder, *next;
    HASH_ITER (hh, changes->folders, folder, next) {
        const char *rest = text_after(folder->name, name);
        if (rest && (!*rest || *rest == '/')) {
            inotify_rm_watch(changes->fd, folder->descriptor);
            forget_folder(changes, folder);
        }
    }
}

static void note_arrival(Changes *changes, const struct inotify_event *record, const char *name) {
    __auto_type draft = &changes->renamed_drafts[record->cookie % COUNT(changes->renamed_drafts)];
    DraftKind kind = record->cookie && draft->cookie == record->cookie ? draft->kind : DRAFT_MOVED;
    if (kind != DRAFT_REPLACEMENT)
        emit(changes, FILE_CREATED, name);
    if (kind == DRAFT_NEW)
        emit(changes, FILE_CHMOD, name);
    if (kind != DRAFT_MOVED)
        emit(changes, FILE_MODIFIED, name);
    if (!changes->recursive || !(record->mask & IN_ISDIR))
        return;
    int result = watch_folder(changes, name);
    if ((result < 0 ? result : watch_below(changes, name)) == -EDQUOT)
        emit(changes, FILE_OVERFLOW, name);
}

static void note_record(Changes *changes, const struct inotify_event *record) {
    if (record->mask & IN_Q_OVERFLOW) {
        emit(changes, FILE_OVERFLOW, ".");
        json_t *events = TAKE(changes->events);
        if (changes->recursive)
            watch_below(changes, "."); /* for directories whose records were lost */
        changes->events = events;
        return;
    }
    Folder *folder = find_folder(changes, record->wd);
    if (folder && record->mask & IN_IGNORED) {
        forget_folder(changes, folder);
        return;
    }
    /* What happens to an inner directory itself is also told to its parent. */
    if (!folder || (record->len == 0 && !text_equal(folder->name, ".")))
        return;
    DraftKind kind = record->len ? draft_kind(record->name) : DRAFT_NONE;
    if (kind != DRAFT_NONE) {
        if (record->mask & IN_MOVED_FROM) {
            size_t slot = record->cookie % COUNT(changes->renamed_drafts);
            changes->renamed_drafts[slot].cookie = record->cookie;
            changes->renamed_drafts[slot].kind = kind;
        }
        return;
    }
    AUTO_FREE char *name = child_name(folder->name, record->len ? record->name : ".");
    if (record->mask & (IN_CREATE | IN_MOVED_TO))
        note_arrival(changes, record, name);
    else if (record->mask & (IN_DELETE | IN_DELETE_SELF))
        emit(changes, FILE_REMOVED, name);
    else if (record->mask & (IN_MOVED_FROM | IN_MOVE_SELF))
        emit(changes, FILE_RENAMED, name);
    else if (record->mask & (IN_MODIFY | IN_ATTRIB))
        emit(changes, record->mask & IN_MODIFY ? FILE_MODIFIED : FILE_CHMOD, name);
    if (record->mask & IN_MOVED_FROM && record->mask & IN_ISDIR)
        unwatch_tree(changes, name);
}

/* Takes only what is queued now, so that a busy directory cannot keep a worker for ever. */
static int gather(void *argument) {
    Changes *changes = argument;
    int queued = 0;
    if (ioctl(changes->fd, FIONREAD, &queued) < 0 || queued == 0)
        return 0;
    AUTO_FREE char *records = xrealloc(NULL, (size_t)queued);
    ssize_t length = read(changes->fd, records, (size_t)queued);
    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *record = (const void *)(records + at);
        note_record(changes, record);
        at += (ssize_t)(sizeof *record + record->len);
    }
    return 0;
}

void changes_gather(Changes *changes, json_t *events) {
    changes->events = events;
    offload(gather, changes);
    changes->events = NULL;
}

int changes_wait(const Changes *changes) {
    return task_wait_fd(changes->fd, EV_READ, FOREVER);
}

static int begin(void *argument) {
    Changes *changes = argument;
    changes->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (changes->fd < 0)
        return error_set(changes->error, EDQUOT, "cannot watch %s: too many watches are open",
                         changes->root);
    TRY(watch_folder(changes, "."));
    return changes->recursive ? watch_below(changes, ".") : 0;
}

int changes_open(const FileRequest *request, Changes **ret) {
    CLEANUP(changes_close_at) Changes *changes = NEW(Changes);
    changes->root = xstrdup(request->path);
    changes->recursive = json_get_bool(request->fields, "recursive");
    changes->with_entries = json_get_bool(request->fields, "entries");
    changes->error = request->error;
    TRY(offload(begin, changes));
    changes->error = NULL;
    *ret = TAKE(changes);
    return 0;
}

/* The kernel sleeps while it takes the watches down. */
static int end(void *argument) {
    close_at(&((Changes *)argument)->fd);
    return 0;
}

void changes_close(Changes *changes) {
    offload(end, changes);
    Folder *folder, *next;
    HASH_ITER (hh, changes->folders, folder, next) {
        forget_folder(changes, folder);
    }
    free(changes->root);
    free(changes);
}
