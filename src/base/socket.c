#include "base/socket.h"

#include "base/task.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Call after a failed system call: waits if that is all it takes. */
static int wait_to_retry(int fd, short events, const char *verb, Deadline deadline, Error *error) {
    if (errno != EAGAIN && errno != EINTR)
        return error_errno(error, "cannot %s", verb);
    int result = task_wait_fd(fd, events, deadline);
    return result < 0 ? error_set(error, -result, "cannot %s: %s", verb, strerror(-result)) : 0;
}

ssize_t fd_receive(int fd, void *bytes, size_t size, Deadline deadline, Error *error) {
    ssize_t got;
    while ((got = read(fd, bytes, size)) < 0)
        TRY(wait_to_retry(fd, EV_READ, "read", deadline, error));
    return got;
}

int fd_send(int fd, const void *bytes, size_t length, Deadline deadline, Error *error) {
    for (size_t done = 0; done < length;) {
        ssize_t wrote = write(fd, (const char *)bytes + done, length - done);
        if (wrote < 0)
            TRY(wait_to_retry(fd, EV_WRITE, "write", deadline, error));
        else
            done += (size_t)wrote;
    }
    return 0;
}

int fd_send_with_fd(int fd, const void *bytes, size_t length, int passed_fd, Deadline deadline,
                    Error *error) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec part = {(void *)bytes, length};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    memcpy(CMSG_DATA(rights), &passed_fd, sizeof(int));
    ssize_t wrote;
    while ((wrote = sendmsg(fd, &message, MSG_NOSIGNAL)) < 0)
        TRY(wait_to_retry(fd, EV_WRITE, "write", deadline, error));
    return fd_send(fd, (const char *)bytes + wrote, length - (size_t)wrote, deadline, error);
}

int unix_listen(const char *path, Error *error) {
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int folder = open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (folder < 0 || fd < 0)
        return error_errno(error, "cannot listen on %s", path);
    const char *slash = strrchr(path, '/');
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder,
             slash ? slash + 1 : path);
    unlink(path);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 64) < 0)
        return error_errno(error, "cannot listen on %s", path);
    return take_fd(&fd);
}

int unix_connect(const char *path, Error *error) {
    AUTO_CLOSE int target = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (target < 0)
        return error_errno(error, "cannot connect to %s", path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", target);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(error, "cannot connect to %s", path);
    return take_fd(&fd);
}

int socket_accept(int listener, Deadline deadline, Error *error) {
    int fd;
    while ((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) < 0)
        if (errno != ECONNABORTED)
            TRY(wait_to_retry(listener, EV_READ, "accept a connection", deadline, error));
    return fd;
}
