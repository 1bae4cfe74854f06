/* Owners, modes, times and the metadata that is kept in xattrs. */
#include "base/text.h"
#include "guest/files/request.h"

#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

/* E2B's namespace, which its users also read and write from inside the sandbox. */
#define METADATA_PREFIX "user.e2b."

typedef struct XattrNames {
    char text[16 * KIB];
    ssize_t length;
} XattrNames;

#define FOR_EACH_XATTR(name, names)                                                                \
    for (const char *name = (names).text; (name) - (names).text < (names).length; /* NOLINT */     \
         (name) += strlen(name) + 1)

json_t *metadata_read(const char *path) {
    XattrNames names;
    names.length = listxattr(path, names.text, sizeof names.text);
    json_t *metadata = NULL;
    size_t used = 0;
    FOR_EACH_XATTR(name, names) {
        const char *key = text_after(name, METADATA_PREFIX);
        char value[FILE_METADATA_BYTES_MAX];
        ssize_t length = key ? getxattr(path, name, value, sizeof value) : -1;
        if (length < 0 || memchr(value, '\0', (size_t)length))
            continue;
        used += strlen(key) + (size_t)length;
        if (used > FILE_METADATA_BYTES_MAX)
            break;
        if (!metadata)
            metadata = json_object();
        json_object_set_new(metadata, key, json_lossy_string(value, (size_t)length));
    }
    return metadata;
}

void metadata_clear(const char *path) {
    XattrNames names;
    names.length = listxattr(path, names.text, sizeof names.text);
    FOR_EACH_XATTR(name, names) {
        if (text_after(name, METADATA_PREFIX))
            removexattr(path, name);
    }
}

static int metadata_replace(const FileRequest *request, const char *path, json_t *metadata) {
    metadata_clear(path);
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        AUTO_FREE char *name = xasprintf(METADATA_PREFIX "%s", key);
        if (setxattr(path, name, json_string_value(value), json_string_length(value), 0) < 0)
            return path_failure(request->error, "store metadata on", request->path);
    }
    return 0;
}

void attributes_copy(const char *source, const struct stat *status, const char *target) {
    /* The owner goes first, as changing it clears the set-id bits. */
    bool same_owner = lchown(target, status->st_uid, status->st_gid) == 0;
    if (S_ISLNK(status->st_mode))
        return;
    chmod(target, status->st_mode & (same_owner ? 07777 : 0777));
    XattrNames names;
    names.length = listxattr(source, names.text, sizeof names.text);
    FOR_EACH_XATTR(name, names) {
        char value[16 * KIB];
        ssize_t length = getxattr(source, name, value, sizeof value);
        if (length >= 0)
            setxattr(target, name, value, (size_t)length, 0);
    }
}

static int apply_owner(const FileRequest *request, const char *path) {
    const char *owner = json_get_string(request->fields, "owner");
    const char *group = json_get_string(request->fields, "group");
    uint32_t uid = UINT32_MAX, gid = UINT32_MAX;
    if (owner)
        TRY(owner_find(owner, false, &uid, request->error));
    if (group)
        TRY(owner_find(group, true, &gid, request->error));
    if ((owner || group) && chown(path, uid, gid) < 0)
        return path_failure(request->error, "change the owner of", request->path);
    return 0;
}

int attributes_apply(const FileRequest *request, const char *path) {
    TRY(apply_owner(request, path));
    const json_t *mode = json_object_get(request->fields, "mode");
    if (mode && chmod(path, (mode_t)json_integer_value(mode)) < 0)
        return path_failure(request->error, "change the mode of", request->path);
    json_t *metadata = json_object_get(request->fields, "metadata");
    if (metadata)
        TRY(metadata_replace(request, path, metadata));
    const json_t *modified_at = json_object_get(request->fields, "modified_at");
    if (!modified_at)
        return 0;
    int64_t ms = json_integer_value(modified_at);
    int64_t fraction = (ms % 1000 + 1000) % 1000;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {(ms - fraction) / 1000, fraction * 1000000}};
    if (utimensat(AT_FDCWD, path, times, 0) < 0)
        return path_failure(request->error, "change the time of", request->path);
    return 0;
}

int files_change(FileRequest *request) {
    return attributes_apply(request, request->path);
}
