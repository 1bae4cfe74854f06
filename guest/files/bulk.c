#include "guest/files/bulk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

uint8_t *bulk_allocate(void) {
    size_t size = 2 * BULK_BLOCK_SIZE;
    void *memory = aligned_alloc(size, size);
    if (!memory)
        abort();
    /* In one huge page, a block is one segment for the disk instead of hundreds. */
    madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

bool bulk_set_direct(int fd, bool direct) {
    return fcntl(fd, F_SETFL, O_NONBLOCK | (direct ? O_DIRECT : 0)) == 0;
}
