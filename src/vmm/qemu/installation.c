#include "vmm/qemu/installation.h"

#include "base/file.h"
#include "base/setting.h"
#include "base/subprocess.h"
#include "base/text.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* Older ones open a privately mapped memory file for writing, so one VMM could poison all clones.
 */
#define VERSION_MIN 802
#define ADVICE "on Debian 12, `apt-get install -t bookworm-backports qemu-system-x86`"

static int ask(const Vmm *vmm, const char *option, const char *value, char **ret, Error *error) {
    Subprocess qemu = {.argv = (const char *[]){vmm->program, option, value, NULL},
                       .timeout_ms = 60000};
    return subprocess_run(&qemu, ret, error);
}

static int check_version(Vmm *vmm, Error *error) {
    AUTO_FREE char *output = NULL;
    TRY(ask(vmm, "--version", NULL, &output, error));
    output[strcspn(output, "\n")] = '\0';
    TEXT_COPY(vmm->version, text_after(output, "QEMU emulator version "));
    char *rest;
    long major = strtol(vmm->version, &rest, 10);
    long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    if (major < 1000 && minor < 100 && major * 100 + minor < VERSION_MIN)
        return error_set(error, ENOTRECOVERABLE,
                         "QEMU 8.2 or later is needed, and %s says \"%s\": " ADVICE, vmm->program,
                         output);
    return 0;
}

static void add_mount(Vmm *vmm, char *source, const char *target) {
    vmm->mounts = xrealloc(vmm->mounts, (vmm->mount_count + 1) * sizeof *vmm->mounts);
    vmm->mounts[vmm->mount_count++] =
        (JailMount){.source = source, .target = target ? target : source};
}

static int add_firmware(Vmm *vmm, const char *target, Error *error) {
    AUTO_FREE char *folders = NULL;
    TRY(ask(vmm, "-L", "help", &folders, error));
    const char *name = strrchr(target, '/');
    for (char *rest = folders, *folder; (folder = strtok_r(rest, "\n", &rest));) {
        AUTO_FREE char *path = xasprintf("%s%s", folder, name);
        if (file_exists(path)) {
            add_mount(vmm, TAKE(path), target);
            return 0;
        }
    }
    return error_set(error, ENOENT, "QEMU's firmware %s is missing: " ADVICE, name + 1);
}

/* Some builds keep the emulator itself in a module. */
static void add_emulator_module(Vmm *vmm) {
    CLEANUP(globfree) glob_t found = {0};
    glob("/usr/{lib,lib64,lib/x86_64-linux-gnu}/qemu/accel-tcg-x86_64.so", GLOB_BRACE, NULL,
         &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        add_mount(vmm, xstrdup(found.gl_pathv[i]), NULL);
}

int qemu_probe(Vmm *vmm, Error *error) {
    const char *name = setting_text("AIRLOCK_QEMU", "qemu-system-x86_64");
    AUTO_FREE char *program = program_find(name);
    if (!program)
        return error_set(error, ENOENT, "%s is not installed: " ADVICE, name);
    if (vmm->rates.network_bytes > 0)
        return error_set(
            error, ENOSYS,
            "QEMU cannot limit the network's rate: unset AIRLOCK_NETWORK_BYTES_PER_SECOND");
    TEXT_COPY(vmm->program, program);
    TRY(check_version(vmm, error));
    TRY(jail_program_mounts(program, &vmm->mounts, &vmm->mount_count, error));
    add_emulator_module(vmm);
    TRY(add_firmware(vmm, QEMU_FIRMWARE_PATH "/qboot.rom", error));
    return add_firmware(vmm, QEMU_FIRMWARE_PATH "/pvh.bin", error);
}
