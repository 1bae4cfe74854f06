#include "node/host.h"

#include "base/file.h"
#include "base/log.h"
#include "base/offload.h"
#include "node/egress.h"
#include "snapshot/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#define RESERVE_MIB 256

static int remove_tree(void *path) {
    Error error;
    if (tree_remove(path, &error) < 0)
        log_warning("%s", error.message);
    return 0;
}

void host_remove(const char *path) {
    offload(remove_tree, (void *)path);
}

static void remove_slots(const Host *host) {
    AUTO_FREE char *slots = xasprintf("%s/slots", host->folder);
    host_remove(slots);
}

int host_open(const char *folder, Host *ret, Error *error) {
    *ret = (Host){.folder = xstrdup(folder)};
    TRY(folder_make(folder, 0700, error));
    remove_slots(ret);
    TRY(vmm_choose(&ret->vmm, error));
    TRY(image_get(NULL, IMAGE_BUILD, &ret->kernel, error));
    TRY(egress_node_start(error));
    ret->platform = snapshot_platform(&ret->vmm, ret->kernel.digest);
    return 0;
}

void host_close(Host *host) {
    if (host->platform)
        egress_node_stop();
    if (host->folder)
        remove_slots(host);
    vmm_done(&host->vmm);
    json_decref(host->platform);
    free(host->folder);
    free(host->ca);
    *host = (Host){0};
}

static int64_t meminfo_mib(const char *field) {
    AUTO_FREE char *text = NULL;
    file_read("/proc/meminfo", 64 * KIB, &text, NULL, NULL);
    const char *line = text ? strstr(text, field) : NULL;
    return line ? strtoll(line + strlen(field), NULL, 10) / 1024 : INT32_MAX;
}

int64_t host_memory_total_mib(void) {
    return meminfo_mib("MemTotal:");
}

int host_check_room(const Host *host, const Shape *shape, Error *error) {
    int64_t memory = meminfo_mib("MemAvailable:");
    if (memory < shape->memory_mib + RESERVE_MIB)
        return error_set(error, ENOMEM,
                         "not enough memory for a sandbox of %d MiB: the host has %" PRId64
                         " MiB free",
                         shape->memory_mib, memory);
    struct statvfs disk;
    uint64_t free_mib =
        statvfs(host->folder, &disk) == 0 ? disk.f_bavail * disk.f_frsize >> 20 : INT32_MAX;
    if (free_mib < (uint64_t)shape->disk_mib + RESERVE_MIB)
        return error_set(error, ENOMEM,
                         "not enough space for a disk of %d MiB: the data folder has %" PRIu64
                         " MiB free",
                         shape->disk_mib, free_mib);
    return 0;
}
