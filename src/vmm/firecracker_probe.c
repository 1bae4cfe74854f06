#include "vmm/firecracker.h"

#include "base/setting.h"
#include "base/subprocess.h"
#include "base/text.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERSION_TIMEOUT_MS 10000
#define INSTALL                                                                                    \
    "unpack firecracker-v" FIRECRACKER_VERSION_MIN "-x86_64.tgz, or a later release, from "        \
    "https://github.com/firecracker-microvm/firecracker/releases and install its firecracker "     \
    "binary as /usr/local/bin/firecracker"

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static int find_program(Vmm *vmm, Error *error) {
    const char *given = setting_text("AIRLOCK_FIRECRACKER", NULL);
    if (given && !is_program(given))
        return error_set(error, EINVAL, "AIRLOCK_FIRECRACKER is %s, which is not a program", given);
    AUTO_FREE char *found = given ? xstrdup(given) : program_find("firecracker");
    if (!found)
        return error_set(error, ENOENT, "Firecracker is not installed: " INSTALL);
    AUTO_FREE char *path = realpath(found, NULL);
    if (!path || strlen(path) >= sizeof vmm->program)
        return error_set(error, EINVAL, "Firecracker's full path must be under %zu bytes",
                         sizeof vmm->program);
    TEXT_COPY(vmm->program, path);
    return 0;
}

static int check_version(Vmm *vmm, Error *error) {
    Subprocess ask = {.argv = (const char *[]){vmm->program, "--version", NULL},
                      .timeout_ms = VERSION_TIMEOUT_MS};
    AUTO_FREE char *line = NULL;
    int result = subprocess_run(&ask, &line, error);
    if (result < 0)
        return error_wrap(error, result, "cannot learn Firecracker's version");
    line[strcspn(line, "\n")] = '\0';
    const char *version = text_after(line, "Firecracker v");
    if (!version || *version < '0' || *version > '9')
        return error_set(error, ENOEXEC, "%s is not Firecracker: its version is \"%.80s\"",
                         vmm->program, line);
    if (strverscmp(version, FIRECRACKER_VERSION_MIN) < 0)
        return error_set(error, ENOTSUP, "Firecracker %.32s at %s is too old: " INSTALL, version,
                         vmm->program);
    TEXT_COPY(vmm->version, version);
    return 0;
}

/* Only the static build, with musl, has seccomp filters. The one for glibc allows every call. */
static int check_static(Vmm *vmm, Error *error) {
    const char *program = vmm->program;
    char magic[SELFMAG] = "";
    AUTO_CLOSE int fd = open(program, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, magic, sizeof magic) < 0)
        return error_errno(error, "cannot read %s", program);
    if (memcmp(magic, ELFMAG, SELFMAG) != 0)
        return error_set(error, ENOEXEC, "%s is a script; name Firecracker's own binary", program);
    TRY(jail_program_mounts(program, &vmm->mounts, &vmm->mount_count, error));
    if (vmm->mount_count > 1)
        return error_set(error, ENOTSUP,
                         "%s is linked dynamically, and so has no seccomp filters: " INSTALL,
                         program);
    return 0;
}

int firecracker_probe(Vmm *vmm, Error *error) {
    TRY(find_program(vmm, error));
    TRY(check_version(vmm, error));
    return check_static(vmm, error);
}
