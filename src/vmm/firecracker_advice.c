#include "vmm/firecracker_advice.h"

#include "base/file.h"
#include "base/text.h"

#include <glob.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KVM_TIMER_PERIOD_US_DEFAULT 200

typedef struct Host {
    const char *root;
    const char *program;
} Host;

/* Trimmed, and empty if the file cannot be read. For the caller to free. */
static char *read_text(const char *root, const char *name) {
    AUTO_FREE char *path = xasprintf("%s%s", root, name);
    AUTO_FREE char *text = NULL;
    return xstrdup(file_read(path, 16 * MIB, &text, NULL, NULL) < 0 ? "" : text_trim(text));
}

static bool reads_as(const Host *host, const char *name, const char *expected) {
    AUTO_FREE char *text = read_text(host->root, name);
    return text_equal(text, expected);
}

PRINTF(3) static void conclude(HostAdvice *advice, bool is_followed, const char *format, ...) {
    advice->is_followed = is_followed;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(advice->finding, sizeof advice->finding, format, arguments);
    va_end(arguments);
}

static void check_program(const Host *host, HostAdvice *advice) {
    AUTO_FREE char *copy = xstrdup(host->program);
    for (char *name = copy; !text_equal(name, "/"); name = dirname(name)) {
        AUTO_FREE char *path = xasprintf("%s%s", host->root, name);
        struct stat status;
        if (stat(path, &status) < 0)
            continue;
        bool has_trusted_owner = status.st_uid == 0 || status.st_uid == geteuid();
        bool is_shared =
            (status.st_mode & S_IWOTH) || ((status.st_mode & S_IWGRP) && status.st_gid);
        bool is_sticky = S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX);
        if (!has_trusted_owner || (is_shared && !is_sticky)) {
            conclude(advice, false, "other users can change %s", name);
            return;
        }
    }
    conclude(advice, true, "no other user can replace it");
}

static void check_swap(const Host *host, HostAdvice *advice) {
    AUTO_FREE char *table = read_text(host->root, "/proc/swaps");
    bool is_off = !strchr(table, '\n'); /* the first line is a heading */
    conclude(advice, is_off, is_off ? "off" : "on, so guests' memory can reach a disk");
}

static void check_smt(const Host *host, HostAdvice *advice) {
    bool is_off = !reads_as(host, "/sys/devices/system/cpu/smt/active", "1");
    conclude(advice, is_off, is_off ? "off" : "on, so two tenants can share a core");
}

static void check_page_merging(const Host *host, HostAdvice *advice) {
    bool is_off = !reads_as(host, "/sys/kernel/mm/ksm/run", "1");
    conclude(advice, is_off, is_off ? "off" : "on, which can reveal what another guest holds");
}

static void check_vulnerabilities(const Host *host, HostAdvice *advice) {
    AUTO_FREE char *pattern = xasprintf("%s/sys/devices/system/cpu/vulnerabilities/*", host->root);
    CLEANUP(globfree) glob_t files = {0};
    if (glob(pattern, 0, NULL, &files) != 0) {
        conclude(advice, false, "the kernel does not report on them");
        return;
    }
    char open[sizeof advice->finding] = "";
    for (size_t index = 0; index < files.gl_pathc; index++) {
        AUTO_FREE char *state = read_text("", files.gl_pathv[index]);
        size_t used = strlen(open);
        /* The lower-case "SMT vulnerable" is the SMT check's business. */
        if (strstr(state, "Vulnerable"))
            snprintf(open + used, sizeof open - used, " %s", basename(files.gl_pathv[index]));
    }
    if (*open)
        conclude(advice, false, "not fully mitigated:%s", open);
    else
        conclude(advice, true, "the kernel reports none as open");
}

static void check_cgroups(const Host *host, HostAdvice *advice) {
    AUTO_FREE char *path = xasprintf("%s/sys/fs/cgroup/cgroup.controllers", host->root);
    bool is_v2 = file_exists(path);
    conclude(advice, is_v2, is_v2 ? "version 2" : "not version 2, which makes restores slower");
}

static void check_vm_creation(const Host *host, HostAdvice *advice) {
    AUTO_FREE char *release = read_text(host->root, "/proc/sys/kernel/osrelease");
    AUTO_FREE char *mounts = read_text(host->root, "/proc/self/mounts");
    bool is_slow = text_after(release, "6.1.") && !strstr(mounts, "favordynmods") &&
                   !reads_as(host, "/sys/module/kvm/parameters/nx_huge_pages", "never");
    conclude(advice, !is_slow,
             is_slow ? "Linux 6.1 waits for a cgroup lock in each one" : "no known delay");
}

static void check_timer_rate(const Host *host, HostAdvice *advice) {
    AUTO_FREE char *text = read_text(host->root, "/sys/module/kvm/parameters/min_timer_period_us");
    int64_t period;
    if (text_to_integer(text, 0, INT64_MAX, &period))
        conclude(advice, period >= KVM_TIMER_PERIOD_US_DEFAULT,
                 "at most one interrupt in %s microseconds", text);
    else
        conclude(advice, false, "unknown, as the kvm module is not loaded");
}

static void check_console(const Host *host, HostAdvice *advice) {
    AUTO_FREE char *line = read_text(host->root, "/proc/cmdline");
    AUTO_FREE char *words = xasprintf(" %s ", line);
    bool is_noisy = strstr(words, " console=ttyS") && !strstr(words, " quiet ");
    conclude(advice, !is_noisy,
             is_noisy ? "kernel messages go to a serial port, which delays restores"
                      : "quiet, or not on a serial port");
}

static const struct {
    const char *topic;
    void (*check)(const Host *host, HostAdvice *advice);
    const char *remedy;
} checks[] = {
    {"program file", check_program, "install it where only root can write, such as /usr/local/bin"},
    {"swap", check_swap, "run swapoff -a and take it out of /etc/fstab, or encrypt it"},
    {"SMT", check_smt, "add nosmt to the kernel's command line if tenants distrust each other"},
    {"page merging", check_page_merging, "write 2 to /sys/kernel/mm/ksm/run"},
    {"CPU vulnerabilities", check_vulnerabilities,
     "update the kernel and the microcode, and leave mitigations on"},
    {"cgroup hierarchy", check_cgroups, "boot with systemd.unified_cgroup_hierarchy=1"},
    {"VM creation", check_vm_creation, "run mount -o remount,favordynmods /sys/fs/cgroup"},
    {"guest timers", check_timer_rate, "load kvm with min_timer_period_us of 200 or more"},
    {"host console", check_console, "add quiet loglevel=1 to the kernel's command line"},
};
_Static_assert(COUNT(checks) == FIRECRACKER_ADVICE_COUNT, "the header has the count");

void firecracker_advise(const char *root, const char *program,
                        HostAdvice ret[FIRECRACKER_ADVICE_COUNT]) {
    for (size_t index = 0; index < COUNT(checks); index++) {
        ret[index] = (HostAdvice){.topic = checks[index].topic, .remedy = checks[index].remedy};
        checks[index].check(&(Host){root, program}, &ret[index]);
    }
}
