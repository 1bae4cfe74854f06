#include "guest/account.h"

#include "base/text.h"
#include "guest/stamp.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

DEFINE_CLEANUP(FILE, fclose)

static char default_user[64] = "root";

void account_set_default(const char *user) {
    TEXT_COPY(default_user, user ? user : "root");
}

static bool read_user(const char *user, Account *account) {
    int64_t uid = -1;
    text_to_integer(user, 0, INT32_MAX, &uid);
    CLEANUP(fclose_at) FILE *file = fopen("/etc/passwd", "re");
    for (struct passwd *entry; file && (entry = fgetpwent(file));)
        if (text_equal(entry->pw_name, user) || entry->pw_uid == uid) {
            *account = (Account){.uid = entry->pw_uid, .gid = entry->pw_gid};
            TEXT_COPY(account->name, entry->pw_name);
            TEXT_COPY(account->home, entry->pw_dir);
            return true;
        }
    return false;
}

static void read_groups(Account *account) {
    CLEANUP(fclose_at) FILE *file = fopen("/etc/group", "re");
    for (struct group *entry; file && (entry = fgetgrent(file));)
        for (char **member = entry->gr_mem; *member; member++)
            if (text_equal(*member, account->name) && entry->gr_gid != account->gid &&
                account->group_count < ACCOUNT_GROUPS_MAX)
                account->groups[account->group_count++] = entry->gr_gid;
}

int account_find(const char *user, Account *ret, Error *error) {
    static Stamp users, groups;
    static Account last;
    if (!user || user[0] == '\0')
        user = default_user;
    bool changed = stamp_refresh(&users, "/etc/passwd");
    changed |= stamp_refresh(&groups, "/etc/group");
    if (changed || !text_equal(last.name, user)) {
        last = (Account){0};
        if (!users.is_file || !read_user(user, &last)) {
            if (!text_equal(user, "root")) {
                int result =
                    error_field(error, EINVAL, "user", "the sandbox has no user \"%s\"", user);
                error_set_reason(error, "user");
                return result;
            }
            last = (Account){.name = "root", .home = "/"}; /* whatever became of the file */
        }
        last.groups[last.group_count++] = last.gid;
        if (groups.is_file)
            read_groups(&last);
    }
    *ret = last;
    return 0;
}

int account_resolve_path(const Account *account, const char *path, char **ret, Error *error) {
    const char *relative = path ? path : "";
    if (relative[0] == '~') {
        if (relative[1] != '\0' && relative[1] != '/')
            return error_set(error, EINVAL, "cannot expand another user's home in \"%s\"", path);
        relative += 1 + strspn(relative + 1, "/");
    }
    if (relative[0] == '/' || relative[0] == '\0')
        *ret = xstrdup(relative[0] ? relative : account->home);
    else
        *ret = xasprintf("%s/%s", text_equal(account->home, "/") ? "" : account->home, relative);
    return 0;
}
