#include "gateway/network/netlink.h"

#include <string.h>

DEFINE_CLEANUP(struct mnl_socket, mnl_socket_close)

static char *batch_end(NetlinkBatch *batch) {
    return batch->last ? mnl_nlmsg_get_payload_tail(batch->last) : batch->bytes;
}

struct nlmsghdr *netlink_add(NetlinkBatch *batch, uint16_t type, uint16_t flags, const void *header,
                             size_t header_size) {
    struct nlmsghdr *message = mnl_nlmsg_put_header(batch_end(batch));
    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags;
    memcpy(mnl_nlmsg_put_extra_header(message, header_size), header, header_size);
    batch->acknowledgements += (flags & NLM_F_ACK) != 0;
    return batch->last = message;
}

int netlink_commit(NetlinkBatch *batch, int bus, const char *purpose, Error *error) {
    CLEANUP(mnl_socket_close_at) struct mnl_socket *socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
    if (!socket || mnl_socket_sendto(socket, batch->bytes, batch_end(batch) - batch->bytes) < 0)
        return error_errno(error, "cannot %s", purpose);
    for (unsigned i = 0; i < batch->acknowledgements; i++) {
        _Alignas(struct nlmsghdr) char reply[sizeof batch->bytes];
        ssize_t length = mnl_socket_recvfrom(socket, reply, sizeof reply);
        if (length < 0 || mnl_cb_run(reply, length, 0, 0, NULL, NULL) < 0)
            return error_errno(error, "cannot %s", purpose);
    }
    return 0;
}
