/* Describes a path as the host expects it. */
#include "base/text.h"
#include "guest/files/request.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RECORD_MAX (16 * KIB)

/* Finds the record with `*id`, or with `name` unless that is empty, and fills in the other. */
static bool search_accounts(bool is_group, uint32_t *id, char name[64]) {
    int fd = open(is_group ? "/etc/group" : "/etc/passwd", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) {
        close_at(&fd);
        return false;
    }
    char record[RECORD_MAX];
    struct passwd user, *next_user;
    struct group group, *next_group;
    bool found = false;
    while (!found &&
           (is_group ? fgetgrent_r(file, &group, record, sizeof record, &next_group)
                     : fgetpwent_r(file, &user, record, sizeof record, &next_user)) == 0) {
        uint32_t record_id = is_group ? group.gr_gid : user.pw_uid;
        const char *record_name = is_group ? group.gr_name : user.pw_name;
        found = name[0] ? text_equal(name, record_name) : *id == record_id;
        if (found) {
            *id = record_id;
            text_copy(name, 64, record_name);
        }
    }
    fclose(file);
    return found;
}

int owner_find(const char *name, bool is_group, uint32_t *ret, Error *error) {
    char wanted[64];
    TEXT_COPY(wanted, name);
    int64_t number = 0;
    if (text_to_integer(name, 0, UINT32_MAX - 1, &number)) {
        *ret = (uint32_t)number;
    } else if (!name[0] || !search_accounts(is_group, ret, wanted)) {
        return error_field(error, EINVAL, is_group ? "group" : "owner", "there is no %s \"%s\"",
                           is_group ? "group" : "user", name);
    }
    return 0;
}

static json_t *owner_name(NameCache *cache, bool is_group, uint32_t id) {
    __auto_type slot = &cache->slots[id % COUNT(cache->slots)];
    if (slot->id != id || !slot->name[0]) {
        slot->id = id;
        slot->name[0] = '\0';
        if (!search_accounts(is_group, &slot->id, slot->name))
            snprintf(slot->name, sizeof slot->name, "%u", id);
    }
    return json_lossy_string(slot->name, strlen(slot->name));
}

static json_t *type_name(mode_t mode) {
    return json_string(file_type_name(S_ISREG(mode)   ? FILE_REGULAR
                                      : S_ISDIR(mode) ? FILE_DIRECTORY
                                      : S_ISLNK(mode) ? FILE_SYMLINK
                                                      : FILE_OTHER));
}

/* Returns whether the text was kept exactly. */
static bool set_text(json_t *object, const char *key, const char *text) {
    json_t *value = json_lossy_string(text, strlen(text));
    json_object_set_new_nocheck(object, key, value);
    return text_equal(json_string_value(value), text);
}

static bool describe_link(const char *path, json_t *entry) {
    char text[PATH_MAX] = "";
    if (readlink(path, text, sizeof text - 1) < 0)
        text[0] = '\0';
    json_t *link = json_object();
    json_object_set_new(entry, "link", link);
    struct stat status;
    AUTO_FREE char *resolved = realpath(path, NULL);
    if (resolved && stat(resolved, &status) == 0) {
        set_text(link, "resolved", resolved);
        json_object_set_new(link, "type", type_name(status.st_mode));
        json_object_set_new(link, "mode", json_integer(status.st_mode & 07777));
    }
    return set_text(link, "text", text);
}

int64_t entry_modified_at(const struct stat *status) {
    int64_t seconds = status->st_mtim.tv_sec;
    if (seconds > INT64_MAX / 2000 || seconds < INT64_MIN / 2000)
        return 0;
    return seconds * 1000 + status->st_mtim.tv_nsec / 1000000;
}

json_t *entry_describe(const char *path, Owners *owners) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return NULL;
    json_t *entry = json_pack(
        "{s:o, s:i, s:I, s:I, s:I, s:I, s:o, s:o, s:I, s:o*}", "type", type_name(status.st_mode),
        "mode", (int)(status.st_mode & 07777), "size", (json_int_t)status.st_size, "links",
        (json_int_t)status.st_nlink, "uid", (json_int_t)status.st_uid, "gid",
        (json_int_t)status.st_gid, "owner", owner_name(&owners->users, false, status.st_uid),
        "group", owner_name(&owners->groups, true, status.st_gid), "modified_at",
        (json_int_t)entry_modified_at(&status), "metadata", metadata_read(path));
    bool exact = set_text(entry, "path", path);
    if (S_ISLNK(status.st_mode) && !describe_link(path, entry))
        exact = false;
    if (!exact)
        json_object_set_new(entry, "misspelt", json_true());
    return entry;
}
