#include "base/text.h"
#include "cli/cp/copy.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

DEFINE_CLEANUP(FTS, fts_close)

typedef struct Source {
    Progress *progress;
    const char *path;
    int fd;
    int64_t remaining; /* or -1 for all there is */
} Source;

static bool is_utf8(const char *text) {
    json_auto_t *value = json_string(text);
    return value;
}

static int plan_item(Copy *copy, FTS *walk, FTSENT *found, Error *error) {
    if (found->fts_info == FTS_NS || found->fts_info == FTS_DNR || found->fts_info == FTS_ERR) {
        errno = found->fts_errno;
        return error_errno(error, "cannot read %s", found->fts_path);
    }
    const struct stat *status = found->fts_statp;
    char *name =
        found->fts_path + (found->fts_level ? strlen(copy->local_top) : found->fts_pathlen);
    char text[PATH_MAX] = "";
    Item item = {.name = name + strspn(name, "/"),
                 .type = S_ISREG(status->st_mode)   ? FILE_REGULAR
                         : S_ISDIR(status->st_mode) ? FILE_DIRECTORY
                         : S_ISLNK(status->st_mode) ? FILE_SYMLINK
                                                    : FILE_OTHER,
                 .mode = (int)(status->st_mode & 0777),
                 .size = status->st_size,
                 .modified_at = status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000,
                 .link_text = text};
    if (item.type == FILE_OTHER && found->fts_level == 0)
        return error_set(error, EINVAL, "%s is not a file or a directory", found->fts_path);
    if (item.type == FILE_SYMLINK && readlink(found->fts_path, text, sizeof text - 1) < 0)
        return error_errno(error, "cannot read %s", found->fts_path);
    if (is_utf8(item.name) && is_utf8(text)) {
        copy_plan(copy, &item);
    } else {
        copy_skip_misspelt(copy, item.name);
        fts_set(walk, found, FTS_SKIP);
    }
    return 0;
}

static int plan(Copy *copy, Error *error) {
    char *roots[] = {copy->local_top, NULL};
    CLEANUP(fts_close_at)
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return error_errno(error, "cannot read %s", copy->local_top);
    for (FTSENT *found; (found = fts_read(walk));)
        if (found->fts_info != FTS_DP)
            TRY(plan_item(copy, walk, found, error));
    return errno ? error_errno(error, "cannot read %s", copy->local_top) : 0;
}

static int choose_top(Copy *copy, const char *destination, bool several, Error *error) {
    json_auto_t *reply = NULL;
    int result = copy_call(copy, copy->client, "stat", json_pack("{s:s}", "path", destination),
                           &reply, error);
    if (result < 0 && !(result == -ENOENT && text_equal(error->reason, "path")))
        return result;
    bool into = text_equal(entry_final_type(json_object_get(reply, "entry")), "directory");
    bool wants_directory = destination[strlen(destination) - 1] == '/';
    if (!into && reply && (several || wants_directory))
        return error_set(error, EINVAL, "%s is not a directory", destination);
    AUTO_FREE char *name = copy_base_name(copy->local_top);
    /* Missing directories are made, so several sources need none to be there yet. */
    into = into || several || (wants_directory && copy->items[0].type != FILE_DIRECTORY);
    copy->remote_top = copy_path(destination, into && name ? name : "");
    return 0;
}

static ssize_t read_source(void *context, void *bytes, size_t size, Error *error) {
    Source *source = context;
    if (source->remaining >= 0 && (int64_t)size > source->remaining)
        size = (size_t)source->remaining;
    ssize_t got = read(source->fd, bytes, size);
    if (got < 0)
        return error_errno(error, "cannot read %s", source->path);
    if (got == 0 && source->remaining > 0)
        return error_set(error, EIO, "%s shrank while it was being read", source->path);
    source->remaining -= source->remaining > 0 ? got : 0;
    progress_add(source->progress, 0, got);
    return got;
}

static int send_file(Copy *copy, Client *client, const Item *item, Error *error) {
    AUTO_FREE char *remote = copy_path(copy->remote_top, item->name);
    if (item->type == FILE_SYMLINK)
        return copy_call(copy, client, "symlink",
                         json_pack("{s:s, s:s}", "path", remote, "target", item->link_text), NULL,
                         error);
    AUTO_FREE char *local = copy_path(copy->local_top, item->name);
    /* What has become a link since it was planned could lead to a file that is not meant to go. */
    int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC | (item->name[0] ? O_NOFOLLOW : 0);
    AUTO_CLOSE int fd = open(local, flags);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot read %s", local);
    Source source = {copy->progress, local, fd, status.st_size > 0 ? status.st_size : -1};
    AUTO_FREE char *start = api_path("/v1/sandboxes/%s/files?path=%s&user=%s&parents=true&mode=%d",
                                     copy->sandbox, remote, copy->user, item->mode);
    AUTO_FREE char *route = xasprintf("%s&modified_unix_ms=%" PRId64, start, item->modified_at);
    ClientRequest request = {.method = "PUT",
                             .path = route,
                             .source = read_source,
                             .source_length = status.st_size,
                             .context = &source};
    return client_send(client, &request, NULL, error);
}

static int make_directory(Copy *copy, Client *client, const Item *item, Error *error) {
    AUTO_FREE char *remote = copy_path(copy->remote_top, item->name);
    return copy_call(copy, client, "mkdir", json_pack("{s:s}", "path", remote), NULL, error);
}

static int finish_directory(Copy *copy, Client *client, const Item *item, Error *error) {
    AUTO_FREE char *own_name = copy_base_name(copy->local_top);
    if (!item->name[0] && !own_name)
        return 0; /* only its contents were copied */
    AUTO_FREE char *remote = copy_path(copy->remote_top, item->name);
    return copy_call(copy, client, "update",
                     json_pack("{s:s, s:i, s:I}", "path", remote, "mode", item->mode,
                               "modified_unix_ms", (json_int_t)item->modified_at),
                     NULL, error);
}

int copy_upload(Copy *copy, const char *source, const char *destination, bool several,
                Error *error) {
    copy->local_top = xstrdup(source);
    for (size_t end = strlen(source); end > 1 && source[end - 1] == '/'; end--)
        copy->local_top[end - 1] = '\0';
    TRY(plan(copy, error));
    TRY(choose_top(copy, destination, several, error));
    TRY(copy_run(copy, true, make_directory, error));
    TRY(copy_run(copy, false, send_file, error));
    return copy_run(copy, true, finish_directory, error);
}
