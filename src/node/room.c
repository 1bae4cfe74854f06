#include "node/room.h"

#include "base/file.h"
#include "base/setting.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#define MEMORY_RESERVE_MIB 256

static int64_t meminfo_mib(const char *field) {
    AUTO_FREE char *text = NULL;
    file_read("/proc/meminfo", 64 * KIB, &text, NULL, NULL);
    const char *line = text ? strstr(text, field) : NULL;
    return line ? strtoll(line + strlen(field), NULL, 10) / 1024 : INT32_MAX;
}

int64_t room_memory_total_mib(void) {
    return meminfo_mib("MemTotal:");
}

int64_t room_disk_free_mib(const char *folder) {
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 ? (int64_t)(disk.f_bavail * disk.f_frsize >> 20) : INT32_MAX;
}

int room_disk_reserve(int64_t *ret_mib, Error *error) {
    *ret_mib = 1024;
    return setting_integer("AIRLOCK_DISK_RESERVE_MIB", 0, INT32_MAX, ret_mib, error);
}

int room_check(const char *folder, int64_t disk_reserve_mib, const Shape *shape, Error *error) {
    int64_t memory = meminfo_mib("MemAvailable:");
    if (memory < shape->memory_mib + MEMORY_RESERVE_MIB)
        return error_set(error, ENOMEM,
                         "not enough memory for a sandbox of %d MiB: the host has %" PRId64
                         " MiB free",
                         shape->memory_mib, memory);
    int64_t disk = room_disk_free_mib(folder);
    if (disk <= disk_reserve_mib)
        return error_set(error, ENOMEM,
                         "not enough disk: the data folder has %" PRId64
                         " MiB free, and AIRLOCK_DISK_RESERVE_MIB is %" PRId64,
                         disk, disk_reserve_mib);
    return 0;
}
