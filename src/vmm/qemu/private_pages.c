/* QEMU's own migration would write all of a clone's memory. The host's kernel knows which pages the
 * clone has made its own: pagemap shows them as anonymous, or as swapped out. */
#include "vmm/qemu/private_pages.h"

#include "base/file.h"
#include "base/offload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAGE 4096
#define BATCH 512
#define PRESENT (1ULL << 63)
#define SWAPPED (1ULL << 62)
#define FILE_BACKED (1ULL << 61)

typedef struct Scan {
    pid_t pid;
    const char *path;
    uint64_t size;
    Delta *changes;
    Error *error;
    int pagemap, memory;
    uint8_t *buffer;
} Scan;

static bool is_private(uint64_t entry) {
    return entry & (PRESENT | SWAPPED) && !(entry & FILE_BACKED);
}

static int save_batch(Scan *scan, uint64_t address, uint64_t offset, size_t pages) {
    uint64_t entries[BATCH];
    ssize_t size = (ssize_t)(pages * sizeof entries[0]);
    if (pread(scan->pagemap, entries, (size_t)size, (off_t)(address / PAGE * sizeof entries[0])) !=
        size)
        return error_errno(scan->error, "cannot read the VMM's page map");
    for (size_t first = 0, end; first < pages; first = end + 1) {
        for (end = first; end < pages && is_private(entries[end]);)
            end++;
        size_t length = (end - first) * PAGE;
        if (length == 0)
            continue;
        if (pread(scan->memory, scan->buffer, length, (off_t)(address + first * PAGE)) !=
            (ssize_t)length)
            return error_errno(scan->error, "cannot read the guest's memory");
        TRY(delta_add(scan->changes, offset + first * PAGE, scan->buffer, length, scan->error));
    }
    return 0;
}

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". The kernel may split one mapping. */
static int save_mappings(Scan *scan, char *maps) {
    uint64_t covered = 0;
    for (char *rest = maps, *line; (line = strtok_r(rest, "\n", &rest));) {
        const char *path = strchr(line, '/');
        if (!path || strncmp(path, scan->path, strlen(scan->path)) != 0)
            continue;
        uint64_t start = strtoull(line, &line, 16);
        uint64_t length = strtoull(line + 1, &line, 16) - start;
        if (strtoull(line + strlen(" rw-p"), NULL, 16) != covered || length > scan->size - covered)
            break;
        for (uint64_t done = 0; done < length; done += BATCH * PAGE) {
            uint64_t pages = (length - done) / PAGE;
            TRY(save_batch(scan, start + done, covered + done, pages < BATCH ? pages : BATCH));
        }
        covered += length;
    }
    return covered == scan->size
               ? 0
               : error_set(scan->error, EPROTO, "the VMM does not map its memory file whole");
}

static int open_of_process(pid_t pid, const char *name) {
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static int scan_process(void *argument) {
    Scan *scan = argument;
    AUTO_FREE char *maps_path = xasprintf("/proc/%d/maps", scan->pid);
    AUTO_FREE char *maps = NULL;
    TRY(file_read(maps_path, 16 * MIB, &maps, NULL, scan->error));
    AUTO_CLOSE int pagemap = scan->pagemap = open_of_process(scan->pid, "pagemap");
    AUTO_CLOSE int memory = scan->memory = open_of_process(scan->pid, "mem");
    if (pagemap < 0 || memory < 0)
        return error_errno(scan->error, "cannot open the VMM's memory");
    AUTO_FREE UNUSED uint8_t *buffer = scan->buffer = xrealloc(NULL, BATCH * PAGE);
    return save_mappings(scan, maps);
}

int private_pages_save(pid_t pid, const char *path, uint64_t size, Delta *changes, Error *error) {
    return offload(
        scan_process,
        &(Scan){.pid = pid, .path = path, .size = size, .changes = changes, .error = error});
}
