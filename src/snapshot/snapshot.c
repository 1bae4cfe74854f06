#include "snapshot/snapshot.h"

#include "base/encoding.h"
#include "base/file.h"
#include "base/offload.h"
#include "snapshot/delta.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const flat_files[] = {"memory", "disk"};

typedef struct Job {
    const char *folder, *parent, *disk;
    Delta *memory_changes;
    const char *manifest;
    Error *error;
} Job;

/* The first processor's model and features, hashed. */
static Digest describe_cpu(void) {
    static const char *const fields[] = {"\nmodel name", "\nflags"};
    char text[8 * KIB] = "";
    AUTO_CLOSE int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    json_auto_t *lines = json_array();
    if (fd >= 0 && read(fd, text, sizeof text - 1) > 0)
        for (size_t i = 0; i < COUNT(fields); i++) {
            const char *line = strstr(text, fields[i]);
            if (line)
                json_array_append_new(lines, json_stringn(line + 1, strcspn(line + 1, "\n")));
        }
    AUTO_FREE char *all = json_print(lines);
    return sha256_text(all);
}

json_t *snapshot_platform(const Vmm *vmm, const char *kernel_digest) {
    return json_pack("{ss ss ss si ss ss}", "driver", vmm->driver->name, "accelerator",
                     vmm->accelerator, "vmm_version", vmm->version, "machine_version",
                     VM_MACHINE_VERSION, "cpu_features", describe_cpu().hex, "kernel",
                     kernel_digest);
}

int snapshot_open(const char *folder, json_t *platform, json_t **ret, Error *error) {
    AUTO_FREE char *path = xasprintf("%s/manifest.json", folder);
    AUTO_FREE char *text = NULL;
    size_t length;
    json_auto_t *manifest = NULL;
    TRY(file_read(path, 64 * KIB, &text, &length, error));
    if (json_parse(text, length, &manifest, NULL) < 0)
        return error_set(error, EBADMSG, "%s is damaged", path);
    if (json_get_integer(manifest, "format") != SNAPSHOT_FORMAT)
        return error_set(error, ENOTRECOVERABLE,
                         "a later version of Airlock saved the snapshot in %s", folder);
    const char *name;
    json_t *ours;
    json_object_foreach (platform, name, ours) {
        const json_t *theirs = json_object_get(json_object_get(manifest, "platform"), name);
        if (json_equal(ours, theirs))
            continue;
        AUTO_FREE char *needed = json_print(theirs);
        AUTO_FREE char *present = json_print(ours);
        return error_set(error, ENOTRECOVERABLE,
                         "the snapshot needs the %s %s, and this host has %s", name, needed,
                         present);
    }
    *ret = TAKE(manifest);
    return 0;
}

static char *print_manifest(const Vm *vm, json_t *platform, const char *key) {
    json_auto_t *manifest =
        json_pack("{si sO s{si si si} ss*}", "format", SNAPSHOT_FORMAT, "platform", platform,
                  "shape", "vcpu", vm->shape.vcpu, "memory_mib", vm->shape.memory_mib, "disk_mib",
                  vm->shape.disk_mib, "key", key);
    return json_print(manifest);
}

/* Readable by any jail that is given the file; the folder keeps everyone else out. */
static int seal(const char *folder, const char *name, Error *error) {
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fchown(fd, geteuid(), getegid()) < 0 || fchmod(fd, 0444) < 0 || fsync(fd) < 0)
        return error_errno(error, "cannot finish %s", path);
    return 0;
}

/* The manifest comes last: a folder without one is no snapshot. */
static int write_manifest(const Job *job) {
    AUTO_FREE char *path = xasprintf("%s/manifest.json", job->folder);
    TRY(seal(job->folder, "state", job->error));
    return file_replace(path, job->manifest, strlen(job->manifest), 0444, job->error);
}

static int save_state(Vm *vm, const char *folder, Delta *changes, Error *error) {
    AUTO_FREE char *path = xasprintf("%s/state", folder);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? error_errno(error, "cannot create %s", path) : vm_save(vm, fd, changes, error);
}

static int finish_base(void *argument) {
    const Job *job = argument;
    for (size_t i = 0; i < COUNT(flat_files); i++)
        TRY(seal(job->folder, flat_files[i], job->error));
    return write_manifest(job);
}

int snapshot_save_base(Vm *vm, const char *folder, json_t *platform, const char *key,
                       Error *error) {
    TRY(save_state(vm, folder, NULL, error));
    jail_kill(vm->jail);
    if (jail_wait(vm->jail, FOREVER, NULL) < 0)
        return error_set(error, ECANCELED, "cancelled");
    AUTO_FREE char *manifest = print_manifest(vm, platform, key);
    return offload(finish_base, &(Job){.folder = folder, .manifest = manifest, .error = error});
}

static int finish_difference(void *argument) {
    const Job *job = argument;
    AUTO_FREE char *parent_disk = xasprintf("%s/disk", job->parent);
    AUTO_FREE char *path = xasprintf("%s/disk.delta", job->folder);
    struct stat status;
    if (stat(parent_disk, &status) < 0)
        return error_errno(job->error, "cannot examine %s", parent_disk);
    CLEANUP(delta_free_at) Delta *blocks = NULL;
    TRY(delta_create(path, (uint64_t)status.st_size, &blocks, job->error));
    TRY(delta_add_differences(blocks, parent_disk, job->disk, job->error));
    TRY(delta_finish(blocks, job->error));
    TRY(delta_finish(job->memory_changes, job->error));
    return write_manifest(job);
}

int snapshot_save_difference(Vm *vm, const char *disk, const char *parent, const char *folder,
                             json_t *platform, Error *error) {
    if (mkdir(folder, 0700) < 0)
        return error_errno(error, "cannot make %s", folder);
    AUTO_FREE char *path = xasprintf("%s/memory.delta", folder);
    AUTO_FREE char *manifest = print_manifest(vm, platform, NULL);
    CLEANUP(delta_free_at) Delta *pages = NULL;
    int result = delta_create(path, (uint64_t)vm->shape.memory_mib << 20, &pages, error);
    if (result == 0)
        result = save_state(vm, folder, pages, error);
    if (result == 0)
        result = offload(finish_difference, &(Job){folder, parent, disk, pages, manifest, error});
    if (result < 0)
        tree_remove(folder, NULL);
    return result;
}

static int flatten(void *argument) {
    const Job *job = argument;
    for (size_t i = 0; i < COUNT(flat_files); i++) {
        AUTO_FREE char *parent = xasprintf("%s/%s", job->parent, flat_files[i]);
        AUTO_FREE char *flat = xasprintf("%s/%s", job->folder, flat_files[i]);
        AUTO_FREE char *delta = xasprintf("%s.delta", flat);
        AUTO_FREE char *draft = xasprintf("%s/draft", job->folder);
        if (file_exists(flat))
            continue;
        unlink(draft);
        TRY(delta_merge(parent, delta, draft, job->error));
        TRY(seal(job->folder, "draft", job->error));
        if (rename(draft, flat) < 0)
            return error_errno(job->error, "cannot finish %s", flat);
    }
    return 0;
}

int snapshot_flatten(const char *folder, const char *parent, Error *error) {
    return offload(flatten, &(Job){.folder = folder, .parent = parent, .error = error});
}
