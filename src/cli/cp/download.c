#include "base/file.h"
#include "base/text.h"
#include "cli/cp/copy.h"
#include "cli/cp/target.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct Sink {
    Progress *progress;
    TargetFile *file;
} Sink;

static Item item_from_entry(const json_t *entry, const char *type, const char *name) {
    Item item = {.name = (char *)name,
                 .mode = (int)(json_get_integer(entry, "mode") & 0777),
                 .size = json_get_integer(entry, "size_bytes"),
                 .modified_at = json_get_integer(entry, "modified_unix_ms"),
                 .link_text = (char *)(json_get_string(entry, "symlink_target") ?: "")};
    while (item.type < FILE_OTHER && !text_equal(type, file_type_name(item.type)))
        item.type++;
    return item;
}

static int plan_event(void *context, const char *type, UNUSED const char *id, json_t *event,
                      Error *error) {
    Copy *copy = context;
    if (text_equal(type, "closed"))
        return 0;
    if (text_equal(type, "error"))
        return error_set(error, EIO, "%s", json_get_string(event, "message") ?: "listing failed");
    const json_t *entry = json_object_get(event, "entry");
    const char *path = json_get_string(entry, "path") ?: "";
    const char *rest = text_after(path, text_equal(copy->remote_top, "/") ? "" : copy->remote_top);
    if (!rest || rest[0] != '/' || !rest[1])
        return error_set(error, EPROTO, "refusing the name \"%s\", which leaves the target", path);
    Item item = item_from_entry(entry, json_get_string(entry, "file_type"), rest + 1);
    if (json_get_bool(entry, "invalid_utf8"))
        copy_skip_misspelt(copy, item.name);
    else
        copy_plan(copy, &item);
    return 0;
}

static int plan(Copy *copy, const char *source, Error *error) {
    json_auto_t *reply = NULL;
    TRY(copy_call(copy, copy->client, "stat", json_pack("{s:s}", "path", source), &reply, error));
    const json_t *entry = json_object_get(reply, "entry");
    copy->remote_top = xstrdup(json_get_string(entry, "path") ?: "");
    Item top = item_from_entry(entry, entry_final_type(entry), "");
    if (top.type != FILE_REGULAR && top.type != FILE_DIRECTORY)
        return error_set(error, EINVAL, "%s is not a file or a directory", source);
    if (top.link_text[0])
        top.mode = top.type == FILE_REGULAR ? 0644 : 0755; /* a link's own is 0777 */
    copy_plan(copy, &top);
    if (top.type == FILE_REGULAR)
        return 0;
    json_auto_t *body = json_pack("{s:s, s:s, s:i}", "path", copy->remote_top, "user", copy->user,
                                  "depth", FILE_DEPTH_MAX);
    AUTO_FREE char *route = api_path("/v1/sandboxes/%s/files:list", copy->sandbox);
    ClientRequest request = {
        .method = "POST", .path = route, .json = body, .events = plan_event, .context = copy};
    return client_send(copy->client, &request, NULL, error);
}

/* Only the user's own words choose the root and the top's name in it. */
static int open_root(Copy *copy, const char *source, const char *destination, bool several,
                     Error *error) {
    struct stat status;
    bool exists = stat(destination, &status) == 0;
    bool into = exists && S_ISDIR(status.st_mode);
    bool is_file = copy->items[0].type == FILE_REGULAR;
    if (!into && (several || (is_file && destination[strlen(destination) - 1] == '/')))
        return error_set(error, EINVAL, "%s is not a directory", destination);
    if (!into && exists && !S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%s is not a file or a directory", destination);
    copy->local_top =
        into && text_equal(source, "~") ? NULL : copy_base_name(into ? source : destination);
    if (!copy->local_top && (is_file || !into))
        return error_set(error, EINVAL, "cannot copy %s to %s", source, destination);
    if (!copy->local_top)
        copy->local_top = xstrdup("");
    AUTO_FREE char *scratch = xstrdup(destination);
    const char *folder = into ? destination : dirname(scratch);
    copy->local_root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return copy->local_root < 0 ? error_errno(error, "cannot write in %s", folder) : 0;
}

static int write_piece(void *context, const void *bytes, size_t length, Error *error) {
    Sink *sink = context;
    int result = fd_write_all(sink->file->fd, bytes, length, error);
    if (result < 0)
        return error_wrap(error, result, "%s", sink->file->name);
    progress_add(sink->progress, 0, (int64_t)length);
    return 0;
}

static int fetch_file(Copy *copy, Client *client, const Item *item, Error *error) {
    AUTO_FREE char *local = copy_path(copy->local_top, item->name);
    if (item->type == FILE_SYMLINK)
        return target_make_link(copy->local_root, local, item->link_text, error);
    AUTO_TARGET_FILE(file);
    TRY(target_file_open(copy->local_root, local, item->mode, &file, error));
    AUTO_FREE char *remote = copy_path(copy->remote_top, item->name);
    AUTO_FREE char *route =
        api_path("/v1/sandboxes/%s/files?path=%s&user=%s", copy->sandbox, remote, copy->user);
    Sink sink = {copy->progress, &file};
    ClientRequest request = {.method = "GET", .path = route, .sink = write_piece, .context = &sink};
    TRY(client_send(client, &request, NULL, error));
    return target_file_commit(&file, item->modified_at, error);
}

static int make_directory(Copy *copy, UNUSED Client *client, const Item *item, Error *error) {
    AUTO_FREE char *local = copy_path(copy->local_top, item->name);
    return local[0] ? target_make_directory(copy->local_root, local, error) : 0;
}

static int finish_directory(Copy *copy, UNUSED Client *client, const Item *item, Error *error) {
    AUTO_FREE char *local = copy_path(copy->local_top, item->name);
    if (!local[0])
        return 0;
    return target_finish_directory(copy->local_root, local, item->mode, item->modified_at, error);
}

int copy_download(Copy *copy, const char *source, const char *destination, bool several,
                  Error *error) {
    TRY(plan(copy, source, error));
    TRY(open_root(copy, source, destination, several, error));
    TRY(copy_run(copy, true, make_directory, error));
    TRY(copy_run(copy, false, fetch_file, error));
    return copy_run(copy, true, finish_directory, error);
}
