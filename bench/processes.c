#include "bench/processes.h"

#include "base/file.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char *read_of(long pid, const char *name, size_t *ret_length) {
    AUTO_FREE char *path = xasprintf("/proc/%ld/%s", pid, name);
    char *text = NULL;
    file_read(path, MIB, &text, ret_length, NULL);
    return text;
}

size_t children_matching(pid_t parent, const char *word, pid_t *ret, size_t size) {
    CLEANUP(globfree) glob_t all = {0};
    glob("/proc/[0-9]*", 0, NULL, &all);
    size_t count = 0;
    for (size_t i = 0; i < all.gl_pathc && count < size; i++) {
        long pid = strtol(all.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        AUTO_FREE char *status = read_of(pid, "status", NULL);
        const char *line = status ? strstr(status, "\nPPid:") : NULL;
        if (!line || strtol(line + strlen("\nPPid:"), NULL, 10) != parent)
            continue;
        size_t length = 0;
        AUTO_FREE char *arguments = read_of(pid, "cmdline", &length);
        if (arguments && memmem(arguments, length, word, strlen(word)))
            ret[count++] = (pid_t)pid;
    }
    return count;
}

int64_t process_cpu_ns(pid_t pid) {
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &used);
    return used.tv_sec * 1000000000LL + used.tv_nsec;
}
