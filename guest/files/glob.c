#include "guest/files/glob.h"

#include "base/memory.h"

#include <fnmatch.h>
#include <string.h>

static const char *next_part(const char *text) {
    text += strcspn(text, "/");
    return text + (*text == '/');
}

static bool is_any_depth(const char *pattern) {
    return strcspn(pattern, "/") == 2 && strspn(pattern, "*") == 2;
}

static bool part_matches(const char *pattern, const char *path) {
    AUTO_FREE char *wanted = xstrndup(pattern, strcspn(pattern, "/"));
    AUTO_FREE char *name = xstrndup(path, strcspn(path, "/"));
    return fnmatch(wanted, name, 0) == 0;
}

/* Only the last "**" ever needs to take more, which keeps the time quadratic at worst. */
bool glob_matches(const char *pattern, const char *path) {
    const char *retry_pattern = NULL, *retry_path = NULL;
    while (*path) {
        if (is_any_depth(pattern)) {
            retry_pattern = pattern = next_part(pattern);
            retry_path = path;
        } else if (*pattern && part_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (retry_pattern) {
            pattern = retry_pattern;
            path = retry_path = next_part(retry_path);
        } else {
            return false;
        }
    }
    return *pattern == '\0';
}
