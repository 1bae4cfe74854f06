/* Non-blocking descriptors used from tasks, and Unix sockets. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#include <sys/types.h>

/* Waits for at least one byte. 0 is the end of the input. */
ssize_t fd_receive(int fd, void *bytes, size_t size, Deadline deadline, Error *error);
/* Waits until all is written. The process must ignore SIGPIPE. */
int fd_send(int fd, const void *bytes, size_t length, Deadline deadline, Error *error);
/* Sends `passed_fd` along with the bytes, of which there must be at least one. */
int fd_send_with_fd(int fd, const void *bytes, size_t length, int passed_fd, Deadline deadline,
                    Error *error);

/* These return a non-blocking descriptor. A path may be longer than sockaddr_un allows. */
int unix_listen(const char *path, Error *error);
/* Never follows a link in the last component, which a jailed process may control. */
int unix_connect(const char *path, Error *error);
int socket_accept(int listener, Deadline deadline, Error *error);
