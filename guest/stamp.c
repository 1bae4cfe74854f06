#include "guest/stamp.h"

#include <sys/stat.h>

bool stamp_refresh(Stamp *stamp, const char *path) {
    struct stat status;
    Stamp before = *stamp;
    *stamp = (Stamp){0};
    if (stat(path, &status) == 0)
        *stamp = (Stamp){(int64_t)status.st_ino, status.st_size,
                         status.st_ctim.tv_sec * 1000000000LL + status.st_ctim.tv_nsec,
                         S_ISREG(status.st_mode)};
    return stamp->inode != before.inode || stamp->size != before.size ||
           stamp->changed_ns != before.changed_ns;
}
