#include "guest/layer/layer.h"

#include "base/text.h"
#include "guest/identity.h"
#include "guest/layer/tar.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEPTH_MAX 255
#define KILL_GRACE_MS 50

/* No program can set a ctime, so every change shows in one. */
typedef struct Note {
    char *name;
    uint64_t inode, size;
    int64_t changed_ns;
    struct Note *children; /* sorted */
    size_t count;
} Note;

/* A folder on the way down. It is sent before the first change inside it. */
typedef struct Level {
    struct Level *above;
    size_t path_length;
    struct statx status;
    int depth;
    bool is_sent;
} Level;

typedef struct Walk {
    Tar *tar;      /* NULL: only note */
    json_t *links; /* "DEVICE:INODE" -> the path that was sent first */
    char path[PATH_MAX + NAME_MAX + 8];
} Walk;

static Note last;

static void note_done(Note *note) {
    for (size_t i = 0; i < note->count; i++)
        note_done(&note->children[i]);
    free(note->children);
    free(note->name);
}

static int compare_notes(const void *a, const void *b) {
    return strcmp(((const Note *)a)->name, ((const Note *)b)->name);
}

static const Note *find(const Note *folder, const Note *like) {
    return folder && folder->count > 0
               ? bsearch(like, folder->children, folder->count, sizeof *like, compare_notes)
               : NULL;
}

static int send_folders(Walk *walk, Level *level, Error *error) {
    if (!level || level->is_sent)
        return 0;
    TRY(send_folders(walk, level->above, error));
    level->is_sent = true;
    AUTO_FREE char *path = xstrndup(walk->path, level->above ? level->path_length : 1);
    return tar_add(walk->tar, path, &level->status, NULL, error);
}

static int send_file(Walk *walk, const Level *file, Error *error) {
    const struct statx *status = &file->status;
    AUTO_FREE char *key =
        xasprintf("%u:%llu", status->stx_dev_minor, (unsigned long long)status->stx_ino);
    const char *first = json_get_string(walk->links, key);
    if (status->stx_nlink > 1 && !first)
        json_object_set_new(walk->links, key, json_string_nocheck(walk->path));
    TRY(send_folders(walk, file->above, error));
    return tar_add(walk->tar, walk->path, status, first, error);
}

static void list(DIR *folder, Note *note) {
    size_t capacity = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        if (note->count == capacity) {
            capacity = 2 * capacity + 8;
            note->children = xrealloc(note->children, capacity * sizeof(Note));
        }
        note->children[note->count++] = (Note){.name = xstrdup(entry->d_name)};
    }
    if (note->count > 0)
        qsort(note->children, note->count, sizeof(Note), compare_notes);
}

/* Of all mounts, only /run starts as the image has it. */
static bool belongs_to_image(const char *path, const struct statx *status) {
    if (status->stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return text_equal(path, "/run");
    return !S_ISSOCK(status->stx_mode) && !text_equal(path, IDENTITY_FOLDER);
}

DEFINE_CLEANUP(DIR, closedir)

static int visit(Walk *walk, int parent, Level *above, const Note *old, Note *note, Error *error);

static int visit_folder(Walk *walk, int parent, Level *level, const Note *old, Note *note,
                        Error *error) {
    int fd = openat(parent, note->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    CLEANUP(closedir_at) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return error_errno(error, "cannot list %.200s", walk->path);
    list(folder, note);
    char *end = walk->path + level->path_length;
    for (size_t i = 0; walk->tar && old && i < old->count; i++)
        if (!find(note, &old->children[i])) {
            stpcpy(stpcpy(end, "/.wh."), old->children[i].name);
            TRY(send_folders(walk, level, error));
            TRY(tar_add(walk->tar, walk->path, NULL, NULL, error));
        }
    for (Note *child = note->children; child < note->children + note->count; child++) {
        stpcpy(stpcpy(end, "/"), child->name);
        TRY(visit(walk, fd, level, find(old, child), child, error));
    }
    return task_is_cancelled() ? error_set(error, ECANCELED, "interrupted") : 0;
}

static int visit(Walk *walk, int parent, Level *above, const Note *old, Note *note, Error *error) {
    Level level = {above, above ? strlen(walk->path) : 0, .depth = above ? above->depth + 1 : 0};
    const struct statx *status = &level.status;
    if (level.path_length >= PATH_MAX || level.depth > DEPTH_MAX)
        return error_set(error, EINVAL, "the path %.200s is too long or too deep", walk->path);
    if (statx(parent, note->name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &level.status) < 0)
        return error_errno(error, "cannot examine %.200s", walk->path);
    if (above && !belongs_to_image(walk->path, status))
        return 0;
    bool is_folder = S_ISDIR(status->stx_mode);
    note->inode = is_folder ? 0 : status->stx_ino; /* an overlay renumbers folders */
    note->size = status->stx_size;
    note->changed_ns = status->stx_ctime.tv_sec * 1000000000 + status->stx_ctime.tv_nsec;
    if (walk->tar && (!old || old->inode != note->inode || old->size != note->size ||
                      old->changed_ns != note->changed_ns))
        TRY(is_folder ? send_folders(walk, &level, error) : send_file(walk, &level, error));
    return is_folder ? visit_folder(walk, parent, &level, old, note, error) : 0;
}

int layer_serve(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    bool takes = text_equal(json_get_string(request, "op"), "layer.take");
    if (getpid() != 1 || (takes && !last.name))
        return error_set(error, EINVAL, "no layer was begun");
    if (kill(-1, SIGKILL) == 0)
        task_sleep(KILL_GRACE_MS);
    AUTO_FREE Tar *tar = takes ? NEW(Tar) : NULL;
    if (tar)
        tar->stream = stream;
    json_auto_t *links = json_object();
    Walk walk = {tar, links, "/"};
    CLEANUP(note_done) Note note = {.name = xstrdup("/")};
    TRY(visit(&walk, AT_FDCWD, NULL, &last, &note, error));
    if (tar)
        TRY(tar_finish(tar, error));
    Note before = last;
    last = note;
    note = before;
    return stream_send_packed(stream, error, "{}");
}
