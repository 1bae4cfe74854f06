#include "gateway/dialer/protocol.h"

#include "base/task.h"

#include <string.h>

typedef union Rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(PACKET_FDS_MAX * sizeof(int))];
} Rights;

int packet_send(int fd, const void *bytes, size_t length, const int *fds, size_t fd_count,
                Deadline deadline) {
    Rights rights = {.bytes = {0}};
    struct iovec part = {(void *)bytes, length};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd_count > 0) {
        rights.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    /* A gateway may not use sendmsg here. */
    while ((fd_count ? sendmsg(fd, &message, MSG_NOSIGNAL)
                     : send(fd, bytes, length, MSG_NOSIGNAL)) < 0)
        TRY(errno == EAGAIN ? task_wait_fd(fd, EV_WRITE, deadline) : -errno);
    return 0;
}

int packet_receive(int fd, void *bytes, size_t length, int *fds, size_t fd_count) {
    Rights rights = {.bytes = {0}};
    struct iovec part = {bytes, length};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd_count > 0) {
        message.msg_control = &rights;
        message.msg_controllen = CMSG_LEN(fd_count * sizeof(int));
    }
    ssize_t got;
    while ((got = recvmsg(fd, &message, MSG_CMSG_CLOEXEC | MSG_TRUNC)) < 0)
        TRY(errno == EAGAIN ? task_wait_fd(fd, EV_READ, FOREVER) : -errno);
    for (size_t i = 0; i < fd_count; i++) {
        fds[i] = -1;
        if (rights.header.cmsg_len >= CMSG_LEN((i + 1) * sizeof(int)))
            memcpy(&fds[i], rights.bytes + CMSG_LEN(i * sizeof(int)), sizeof(int));
        if ((size_t)got != length)
            close_at(&fds[i]);
    }
    return (size_t)got == length ? 0 : got == 0 ? -ENOTCONN : -EPROTO;
}
