#include "guest/channel.h"

#include "base/socket.h"
#include "guest/boot.h"
#include "guest/operations.h"
#include "wire/guest.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#define PORT_WAIT_MS 30000

static int open_port(Error *error) {
    /* The port appears a moment after its driver has loaded. */
    for (Deadline deadline = deadline_in(PORT_WAIT_MS); clock_monotonic_ms() < deadline;
         task_sleep(2)) {
        CLEANUP(globfree) glob_t found = {0};
        if (glob("/dev/vport*p1", 0, NULL, &found) != 0)
            continue;
        int fd = open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);
        return fd < 0 ? error_errno(error, "cannot open %s", found.gl_pathv[0]) : fd;
    }
    return error_set(error, ENODEV, "the guest has no serial port");
}

static void on_edge(UNUSED int fd, UNUSED short events, void *changed) {
    condition_wake(changed);
}

/* A port without a host reports POLLHUP constantly, so wait for edges only. */
static void wait_for_host(int port) {
    Condition changed = {0};
    struct event *edges =
        event_new(loop_base(), port, EV_READ | EV_ET | EV_PERSIST, on_edge, &changed);
    event_add(edges, NULL);
    for (struct pollfd state = {.fd = port}; poll(&state, 1, 0) != 0;)
        condition_wait(&changed, FOREVER);
    event_free(edges);
}

static int serve_serial(Error *error) {
    AUTO_CLOSE int port = open_port(error);
    TRY(port);
    for (;;) {
        wait_for_host(port);
        int copy = fcntl(port, F_DUPFD_CLOEXEC, 3);
        if (copy < 0)
            return error_errno(error, "cannot use the serial port");
        Mux *mux =
            mux_new(copy, &(MuxOptions){.handler = agent_serve, .serial = true, .greet = true});
        mux_wait(mux, NULL);
        mux_free(mux);
    }
}

static void retire(void *mux) {
    mux_free(mux);
}

static int serve_vsock(Error *error) {
    AUTO_CLOSE int listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_port = GUEST_VSOCK_PORT, .svm_cid = VMADDR_CID_ANY};
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 4) < 0)
        return error_errno(error, "cannot listen on vsock");
    for (Mux *mux = NULL;;) {
        AUTO_CLOSE int fd = socket_accept(listener, FOREVER, error);
        socklen_t size = sizeof address;
        if (fd < 0) {
            task_sleep(10); /* out of memory or descriptors, for now */
        } else if (getpeername(fd, (struct sockaddr *)&address, &size) == 0 &&
                   address.svm_cid == VMADDR_CID_HOST) {
            /* The newest connection is the live one: a restore cuts the others. */
            task_detach(retire, mux);
            mux = mux_new(take_fd(&fd), &(MuxOptions){.handler = agent_serve, .greet = true});
        }
    }
}

int channel_serve(Error *error) {
    return guest_uses_vsock() ? serve_vsock(error) : serve_serial(error);
}
