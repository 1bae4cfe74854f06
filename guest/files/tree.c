/* Making, copying, moving and removing. */
#include "base/text.h"
#include "guest/files/request.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

DEFINE_CLEANUP(FTS, fts_close)

/* Follows no link and enters no other file system. */
static FTS *walk_open(const char *path, int options) {
    char *roots[] = {(char *)path, NULL};
    return fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV | options, NULL);
}

int tree_delete(const char *path, Error *error) {
    CLEANUP(fts_close_at) FTS *walk = walk_open(path, FTS_NOSTAT);
    if (!walk)
        return path_failure(error, "remove", path);
    for (FTSENT *item; (item = fts_read(walk));)
        if (item->fts_info != FTS_D && remove(item->fts_path) < 0 && errno != ENOENT)
            return path_failure(error, "remove", item->fts_path);
    return errno ? path_failure(error, "remove", path) : 0;
}

int files_remove(FileRequest *request) {
    if (text_equal(request->path, "/"))
        return error_field(request->error, EINVAL, "path", "the root cannot be removed");
    if (remove(request->path) == 0)
        return 0;
    if (errno == ENOTEMPTY && json_get_bool(request->fields, "recursive"))
        return tree_delete(request->path, request->error);
    if (errno == ENOTDIR)
        errno = ENOENT;
    return path_failure(request->error, "remove", request->path);
}

int files_make_directory(FileRequest *request) {
    if (json_get_bool(request->fields, "parents"))
        TRY(path_make_parents(request, request->path));
    int result = path_make_folder(request, request->path);
    struct stat status;
    if (result != -EEXIST || (stat(request->path, &status) == 0 && S_ISDIR(status.st_mode)))
        return result;
    errno = ENOTDIR;
    return path_failure(request->error, "make the directory", request->path);
}

int files_make_link(FileRequest *request) {
    const char *text = json_get_string(request->fields, "text") ?: "";
    AUTO_FREE char *draft = draft_beside(request->path, DRAFT_MOVED);
    if (symlink(text, draft) == 0 &&
        lchown(draft, request->account.uid, request->account.gid) == 0 &&
        rename(draft, request->path) == 0)
        return 0;
    int result = path_failure(request->error, "make the link", request->path);
    unlink(draft);
    return result;
}

/* These two leave the cause of a failure in errno. */
static bool copy_contents(const char *source, const char *target) {
    AUTO_CLOSE int from = open(source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_CLOSE int to = from < 0 ? -1 : open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t copied = to < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(to, from, NULL, 64 * MIB);
    return copied == 0;
}

static bool copy_item(const FTSENT *item, const char *target) {
    char text[PATH_MAX] = "";
    switch (item->fts_info) {
    case FTS_D:
        return mkdir(target, 0700) == 0 || (errno == EEXIST && item->fts_level == FTS_ROOTLEVEL);
    case FTS_DP:
        return true;
    case FTS_F:
        return copy_contents(item->fts_path, target);
    case FTS_SL:
        return readlink(item->fts_path, text, sizeof text - 1) > 0 && symlink(text, target) == 0;
    case FTS_DEFAULT:
        return mknod(target, item->fts_statp->st_mode, item->fts_statp->st_rdev) == 0;
    default:
        errno = item->fts_errno ? item->fts_errno : EIO;
        return false;
    }
}

int tree_copy(const char *source, const char *target, Error *error) {
    CLEANUP(fts_close_at) FTS *walk = walk_open(source, 0);
    if (!walk)
        return path_failure(error, "copy", source);
    for (FTSENT *item; (item = fts_read(walk));) {
        AUTO_FREE char *copy = xasprintf("%s%s", target, item->fts_path + strlen(source));
        if (!copy_item(item, copy))
            return path_failure(error, "copy", item->fts_path);
        if (item->fts_info == FTS_D)
            continue;
        const struct stat *status = item->fts_statp;
        attributes_copy(item->fts_path, status, copy);
        struct timespec times[] = {status->st_atim, status->st_mtim};
        utimensat(AT_FDCWD, copy, times, AT_SYMLINK_NOFOLLOW);
    }
    return errno ? path_failure(error, "copy", source) : 0;
}

/* Between file systems, and for the image's own directories, which an overlay cannot rename. The
 * source goes only once the copy is whole and in place. */
static int move_by_copying(const char *source, const char *destination, Error *error) {
    AUTO_FREE char *draft = draft_beside(destination, DRAFT_MOVED);
    int result = tree_copy(source, draft, error);
    if (result == 0 && rename(draft, destination) < 0)
        result = path_failure(error, "move to", destination);
    if (result == 0)
        return tree_delete(source, error);
    tree_delete(draft, NULL);
    return result;
}

/* Compares where the two really are, as a link may hide that one holds the other. */
static bool is_within(const char *path, const char *folder) {
    struct stat status;
    if (lstat(folder, &status) < 0 || !S_ISDIR(status.st_mode))
        return false;
    AUTO_FREE char *inner = NULL;
    AUTO_FREE char *ancestor = xstrdup(path);
    while (!inner && !text_equal(ancestor, "/")) {
        AUTO_FREE char *child = TAKE(ancestor);
        ancestor = path_parent(child);
        inner = realpath(ancestor, NULL);
    }
    AUTO_FREE char *outer = realpath(folder, NULL);
    const char *rest = inner && outer ? text_after(inner, outer) : NULL;
    return rest && (!*rest || *rest == '/' || text_equal(outer, "/"));
}

int files_move(FileRequest *request) {
    AUTO_FREE char *source = TAKE(request->path);
    TRY(path_from_field(request, "destination", &request->path));
    struct stat status;
    if (lstat(source, &status) < 0)
        return path_failure(request->error, "move", source);
    if (is_within(request->path, source))
        return error_set(request->error, EINVAL, "cannot move %s into itself", source);
    if (json_get_bool(request->fields, "parents"))
        TRY(path_make_parents(request, request->path));
    if (rename(source, request->path) == 0)
        return 0;
    if (errno == EXDEV)
        return move_by_copying(source, request->path, request->error);
    return path_failure(request->error, "move to", request->path);
}
