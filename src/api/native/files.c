/* Routes about the names and attributes of a sandbox's files. */
#include "api/native/files.h"

#include "api/native/areas.h"
#include "api/native/outlet.h"
#include "base/text.h"

#define LIST_ENTRIES_MAX 10000
#define STREAMED_ENTRIES_MAX 1000000

int file_path_read(const json_t *object, const char *key, const char **ret, Error *error) {
    TRY(json_field_require(object, key, error));
    TRY(json_field_string(object, key, FILE_PATH_MAX, ret, error));
    return (*ret)[0] ? 0 : error_field(error, EINVAL, key, "%s is empty", key);
}

int file_target_read(const Call *call, const char *key, FileTarget *ret, Error *error) {
    *ret = (FileTarget){.sandbox = call->sandbox};
    TRY(json_field_string(call->body, "user", FILE_OWNER_MAX, &ret->user, error));
    return file_path_read(call->body, key, &ret->path, error);
}

static json_t *entry_json(const FileEntry *entry) {
    return json_pack(
        "{s:s, s:s, s:s, s:I, s:i, s:o, s:I, s:I, s:I, s:s, s:s, s:s?, s:s?, s:I, s:o, s:b}",
        "path", entry->path, "name", entry->name, "file_type", file_type_name(entry->type),
        "size_bytes", (json_int_t)entry->size, "mode", entry->mode, "modified_at",
        json_time(entry->modified_at > 0 ? entry->modified_at : 0), "modified_unix_ms",
        (json_int_t)entry->modified_at, "owner_uid", (json_int_t)entry->uid, "owner_gid",
        (json_int_t)entry->gid, "owner", entry->owner, "group", entry->group, "symlink_target",
        entry->link.text, "symlink_target_type",
        entry->link.resolved ? file_type_name(entry->link.type) : NULL, "link_count",
        (json_int_t)entry->link_count, "metadata",
        entry->metadata ? json_incref(entry->metadata) : json_object(), "invalid_utf8",
        entry->misspelt);
}

int file_entry_reply(Call *call, const FileEntry *entry, Error *error) {
    return call_reply(call, error, "{s:o}", "entry", entry_json(entry));
}

static int stat_file(Call *call, Error *error) {
    FileTarget target;
    TRY(file_target_read(call, "path", &target, error));
    AUTO_FILE_ENTRY FileEntry entry = {0};
    TRY(file_stat(&target, &entry, error));
    return file_entry_reply(call, &entry, error);
}

static int gather_entry(void *entries, const FileEntry *entry, UNUSED Error *error) {
    return json_array_append_new(entries, entry_json(entry));
}

/* The stream begins with its first event, so that a bad path still gets its status. */
static int send_entry(void *context, const FileEntry *entry, Error *error) {
    Outlet *outlet = context;
    if (exchange_status(outlet->exchange) == 0)
        exchange_begin_events(outlet->exchange);
    return outlet_send(outlet, "entry", error, "{s:o}", "entry", entry_json(entry));
}

static int stream_entries(Exchange *exchange, const FileTarget *target, int64_t depth,
                          Error *error) {
    Outlet outlet = {.exchange = exchange};
    int result = file_list(target, depth, STREAMED_ENTRIES_MAX, send_entry, &outlet, error);
    if (exchange_status(exchange) == 0) {
        TRY(result);
        exchange_begin_events(exchange);
    }
    outlet_close(&outlet, &(Attachment){0}, result, error);
    return 0;
}

static int list_files(Call *call, Error *error) {
    FileTarget target;
    int64_t depth = 1;
    TRY(file_target_read(call, "path", &target, error));
    TRY(json_field_integer(call->body, "depth", 1, UINT32_MAX, &depth, error));
    if (call_accepts_events(call))
        return stream_entries(call->exchange, &target, depth, error);
    json_auto_t *entries = json_array();
    TRY(file_list(&target, depth, LIST_ENTRIES_MAX, gather_entry, entries, error));
    return call_reply(call, error, "{s:O}", "entries", entries);
}

static int make_directory(Call *call, Error *error) {
    FileTarget target;
    bool parents = true;
    TRY(file_target_read(call, "path", &target, error));
    TRY(json_field_bool(call->body, "parents", &parents, error));
    int result = file_make_directory(&target, parents, NULL, error);
    if (result < 0 && !(result == -EEXIST && parents))
        return result;
    return call_reply(call, error, "{s:b}", "ok", true);
}

static int remove_file(Call *call, Error *error) {
    FileTarget target;
    bool recursive = false;
    TRY(file_target_read(call, "path", &target, error));
    TRY(json_field_bool(call->body, "recursive", &recursive, error));
    int result = file_remove(&target, recursive, error);
    if (result < 0 && !(result == -ENOENT && text_equal(error->reason, "path")))
        return result;
    return call_reply(call, error, "{s:b}", "ok", true);
}

static int rename_file(Call *call, Error *error) {
    FileTarget source;
    const char *destination = NULL;
    bool parents = false;
    TRY(file_target_read(call, "old_path", &source, error));
    TRY(file_path_read(call->body, "new_path", &destination, error));
    TRY(json_field_bool(call->body, "parents", &parents, error));
    TRY(file_move(&source, destination, parents, NULL, error));
    return call_reply(call, error, "{s:b}", "ok", true);
}

static int make_link(Call *call, Error *error) {
    FileTarget target;
    const char *text = NULL;
    TRY(file_target_read(call, "path", &target, error));
    TRY(file_path_read(call->body, "target", &text, error));
    AUTO_FILE_ENTRY FileEntry entry = {0};
    TRY(file_make_link(&target, text, &entry, error));
    return file_entry_reply(call, &entry, error);
}

static int update_file(Call *call, Error *error) {
    FileTarget target;
    FileAttributes attributes = {0};
    int64_t mode = -1;
    TRY(file_target_read(call, "path", &target, error));
    TRY(json_field_integer(call->body, "mode", 0, 07777, &mode, error));
    TRY(json_field_string(call->body, "owner", FILE_OWNER_MAX, &attributes.owner, error));
    TRY(json_field_string(call->body, "group", FILE_OWNER_MAX, &attributes.group, error));
    TRY(json_field_object(call->body, "metadata", &attributes.metadata, error));
    int has_time = json_field_integer(call->body, "modified_unix_ms", INT64_MIN, INT64_MAX,
                                      &attributes.modified_at, error);
    TRY(has_time);
    attributes.has_modified_at = has_time;
    attributes.has_mode = mode >= 0;
    attributes.mode = (int)mode;
    AUTO_FILE_ENTRY FileEntry entry = {0};
    TRY(file_change(&target, &attributes, &entry, error));
    return file_entry_reply(call, &entry, error);
}

static const Route routes[] = {
    {"POST", FILES_ROUTE("stat"), "stat_file", "Describe a file, without following a link",
     stat_file, .request = "FilePath", .response = "FileReply"},
    {"POST", FILES_ROUTE("list"), "list_files", "List a directory, depth first and by name",
     list_files, .flags = ROUTE_EVENTS, .request = "ListFiles", .response = "FileList"},
    {"POST", FILES_ROUTE("mkdir"), "make_directory", "Make a directory", make_directory,
     .flags = ROUTE_KEY_IGNORED, .request = "MakeDirectory", .response = "Ok"},
    {"POST", FILES_ROUTE("remove"), "remove_file", "Remove a file or a tree", remove_file,
     .flags = ROUTE_KEY_IGNORED, .request = "RemoveFile", .response = "Ok"},
    {"POST", FILES_ROUTE("rename"), "rename_file", "Move a file or a tree", rename_file,
     .flags = ROUTE_IDEMPOTENT_BRIEFLY, .request = "RenameFile", .response = "Ok"},
    {"POST", FILES_ROUTE("symlink"), "make_symlink", "Make or replace a symbolic link", make_link,
     .request = "MakeSymlink", .response = "FileReply"},
    {"POST", FILES_ROUTE("update"), "update_file", "Change a file's mode, owner, time or metadata",
     update_file, .request = "UpdateFile", .response = "FileReply"},
    {0},
};

static const Schema schemas[] = {
    {"FileInfo",
     FIELDS({"path", "string", "Absolute."}, {"name", "string", NULL},
            {"file_type", "file|directory|symlink|other", NULL}, {"size_bytes", "integer", NULL},
            {"mode", "integer", "The permission bits: 420 is 0644."},
            {"modified_at", "time?", NULL}, {"modified_unix_ms", "integer", NULL},
            {"owner_uid", "integer", NULL}, {"owner_gid", "integer", NULL},
            {"owner", "string", NULL}, {"group", "string", NULL},
            {"symlink_target", "string?", "As the link holds it."},
            {"symlink_target_type", "file|directory|other?", "Null if the link leads nowhere."},
            {"link_count", "integer?", NULL},
            {"metadata", "string{}", "The extended attributes under user.e2b."},
            {"invalid_utf8", "boolean", "The real path or target has bytes shown as U+FFFD."})},
    {"FileReply", FIELDS({"entry", "FileInfo", NULL})},
    {"FileList", FIELDS({"entries", "FileInfo[]", "At most 10,000; ask for events to get more."})},
    {"FilePath", FIELDS(PATH_FIELD, USER_FIELD)},
    {"ListFiles", FIELDS(PATH_FIELD, USER_FIELD, {"depth", "integer?", "Default 1."})},
    {"MakeDirectory",
     FIELDS(PATH_FIELD, USER_FIELD, {"parents", "boolean?", "As mkdir -p, which is the default."})},
    {"RemoveFile", FIELDS(PATH_FIELD, USER_FIELD, {"recursive", "boolean?", NULL})},
    {"RenameFile", FIELDS({"old_path", "string", NULL}, {"new_path", "string", NULL}, USER_FIELD,
                          {"parents", "boolean?", "Make the directories above new_path."})},
    {"MakeSymlink", FIELDS(PATH_FIELD, USER_FIELD, {"target", "string", "Stored as it is."})},
    {"UpdateFile",
     FIELDS(PATH_FIELD, USER_FIELD, {"mode", "integer?", NULL},
            {"owner", "string?", "A name or a number."},
            {"group", "string?", "A name or a number."}, {"modified_unix_ms", "integer?", NULL},
            {"metadata", "string{}?", "Replaces it all."})},
    {0},
};

const RouteArea file_area = {"files", routes, schemas};
