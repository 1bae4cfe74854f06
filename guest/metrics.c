/* The guest's use of CPU, memory and disk, measured only when the host asks. */
#include "base/file.h"
#include "guest/operations.h"

#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CPU_WINDOW_MS 200
#define PROC_FILE_MAX MIB

typedef struct CpuTicks {
    int64_t busy, total;
} CpuTicks;

static int read_cpu(CpuTicks *ret, Error *error) {
    enum {
        IDLE = 3,
        IO_WAIT = 4,
        COLUMNS = 8 /* those after these are counted in the first two as well */
    };
    AUTO_FREE char *text = NULL;
    TRY(file_read("/proc/stat", PROC_FILE_MAX, &text, NULL, error));
    *ret = (CpuTicks){0};
    char *at = text + strcspn(text, " ");
    for (int column = 0; column < COLUMNS; column++) {
        int64_t ticks = strtoll(at, &at, 10);
        ret->total += ticks;
        if (column != IDLE && column != IO_WAIT)
            ret->busy += ticks;
    }
    return 0;
}

static int measure_cpu(int64_t *ret_permille, Error *error) {
    CpuTicks before, after;
    TRY(read_cpu(&before, error));
    if (task_sleep(CPU_WINDOW_MS) < 0)
        return error_set(error, ECANCELED, "the measurement was abandoned");
    TRY(read_cpu(&after, error));
    int64_t busy = after.busy - before.busy, total = after.total - before.total;
    /* The kernel lets the count of I/O waits run backwards. */
    *ret_permille = busy <= 0 ? 0 : busy >= total ? 1000 : 1000 * busy / total;
    return 0;
}

static json_int_t memory_bytes(const char *meminfo, const char *label) {
    const char *line = strstr(meminfo, label);
    return line ? strtoll(line + strlen(label), NULL, 10) * 1024 : 0;
}

int metrics_serve(UNUSED void *context, Stream *stream, UNUSED json_t *request, Error *error) {
    int64_t permille = 0;
    TRY(measure_cpu(&permille, error));
    AUTO_FREE char *meminfo = NULL;
    TRY(file_read("/proc/meminfo", PROC_FILE_MAX, &meminfo, NULL, error));
    struct statvfs disk;
    if (statvfs("/", &disk) < 0)
        return error_errno(error, "cannot measure the root file system");
    json_int_t memory = memory_bytes(meminfo, "MemTotal:"), block = (json_int_t)disk.f_frsize;
    return stream_send_packed(stream, error, "{s:i, s:I, s:I, s:I, s:I, s:I, s:I}", "cpu_count",
                              (int)sysconf(_SC_NPROCESSORS_ONLN), "cpu_busy_permille",
                              (json_int_t)permille, "memory_total", memory, "memory_used",
                              memory - memory_bytes(meminfo, "MemAvailable:"), "memory_cache",
                              memory_bytes(meminfo, "\nCached:"), "disk_total",
                              (json_int_t)disk.f_blocks * block, "disk_used",
                              ((json_int_t)disk.f_blocks - (json_int_t)disk.f_bfree) * block);
}
