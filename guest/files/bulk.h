/* Large transfers bypass the page cache. Filling it costs an emulated guest several times what the
 * channel does, and would push out what the sandbox's programs are using. */
#pragma once

#include "base/task.h"

#define BULK_ALIGNMENT (4 * KIB)
#define BULK_BLOCK_SIZE MIB

/* False if the file system has no direct I/O. */
bool bulk_set_direct(int fd, bool direct);
/* Starts a task that offloads a read or write, and lets that reach the disk. With one CPU it
 * otherwise would not until the caller waits, and the disk and the channel would take turns. */
Task *bulk_start(TaskFunction *function, void *argument);
