#include "base/id.h"
#include "base/text.h"
#include "guest/files/request.h"

#include <string.h>
#include <unistd.h>

#define DRAFT_PREFIX ".airlock-draft-"
#define DRAFT_RANDOM_BYTES 8

/* Drops ".", ".." and extra slashes by the text alone, in place. */
static void clean(char *path) {
    char *end = path;
    for (const char *part = path; *(part += strspn(part, "/"));) {
        size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.') {
            end = memrchr(path, '/', (size_t)(end - path)) ?: path;
        } else if (length != 1 || part[0] != '.') {
            *end++ = '/';
            memmove(end, part, length);
            end += length;
        }
        part += length;
    }
    if (end == path)
        *end++ = '/';
    *end = '\0';
}

int path_from_field(const FileRequest *request, const char *key, char **ret) {
    AUTO_FREE char *path = NULL;
    TRY(account_resolve_path(&request->account, json_get_string(request->fields, key), &path,
                             request->error));
    if (path[0] != '/')
        return error_set(request->error, EINVAL, "%s has no home folder", request->account.name);
    clean(path);
    *ret = TAKE(path);
    return 0;
}

char *path_join(const char *folder, const char *name) {
    return xasprintf("%s/%s", text_equal(folder, "/") ? "" : folder, name);
}

char *path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return xstrndup(path, slash > path ? (size_t)(slash - path) : 1);
}

int path_make_folder(const FileRequest *request, const char *path) {
    if (mkdir(path, 0755) < 0 || lchown(path, request->account.uid, request->account.gid) < 0)
        return path_failure(request->error, "make the directory", path);
    return 0;
}

int path_make_parents(const FileRequest *request, const char *path) {
    AUTO_FREE char *prefix = xstrdup(path);
    for (char *slash = prefix; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(prefix, F_OK) == 0)
            continue;
        int result = path_make_folder(request, prefix);
        if (result < 0 && result != -EEXIST)
            return result;
    }
    return 0;
}

int path_describe_failure(Error *error, const char *verb, const char *path) {
    static const struct {
        int cause, reported;
        const char *reason;
    } translations[] = {
        {ENOENT, ENOENT, "path"},
        {ENOTDIR, EINVAL, "not_directory"},
        {EISDIR, EINVAL, "is_directory"},
        {EEXIST, EEXIST, "exists"},
        {ENOTEMPTY, EEXIST, "not_empty"},
        {ENAMETOOLONG, EINVAL, ""},
        {ELOOP, EINVAL, ""},
        {ENXIO, EINVAL, ""},
        {EOPNOTSUPP, EINVAL, ""},
        {EPERM, EACCES, ""},
        {EROFS, EACCES, ""},
        {ETXTBSY, EBUSY, ""},
        {EDQUOT, ENOSPC, ""},
        {EFBIG, ENOSPC, ""},
    };
    int cause = errno;
    int reported = cause;
    const char *reason = "";
    for (size_t i = 0; i < COUNT(translations); i++) {
        if (translations[i].cause == cause) {
            reported = translations[i].reported;
            reason = translations[i].reason;
        }
    }
    /* The path is cut short so that the cause always fits. */
    error_describe(error, reported, NULL, "cannot %s %.380s: %s", verb, path, strerror(cause));
    error_set_reason(error, reason);
    return -reported;
}

char *draft_beside(const char *path, DraftKind kind) {
    char random[2 * DRAFT_RANDOM_BYTES + 1];
    random_hex(random, DRAFT_RANDOM_BYTES);
    int folder_length = (int)(strrchr(path, '/') - path);
    return xasprintf("%.*s/" DRAFT_PREFIX "%c%s", folder_length, path, kind, random);
}

DraftKind draft_kind(const char *name) {
    const char *rest = text_after(name, DRAFT_PREFIX);
    if (!rest || strlen(rest) != 1 + 2 * DRAFT_RANDOM_BYTES)
        return DRAFT_NONE;
    bool known = *rest == DRAFT_NEW || *rest == DRAFT_REPLACEMENT || *rest == DRAFT_MOVED;
    return known ? (DraftKind)*rest : DRAFT_NONE;
}
