#include "gateway/network/network.h"

#include "base/offload.h"
#include "gateway/network/netlink.h"
#include "gateway/network/redirect.h"
#include "wire/guest.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>
#include <linux/rtnetlink.h>

#define LISTENER_PORT 1
#define LISTENER_BACKLOG 512
#define DNS_PORT 53

typedef struct Creation {
    uid_t tap_owner;
    Network network;
    Error *error;
    int result;
} Creation;

static int create_tap(uid_t owner, Error *error) {
    AUTO_CLOSE int tun = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (tun < 0)
        return error_errno(error, "cannot open /dev/net/tun");
    struct ifreq request = {.ifr_name = GUEST_TAP_NAME,
                            .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    if (ioctl(tun, TUNSETIFF, &request) < 0 || ioctl(tun, TUNSETOWNER, (unsigned long)owner) < 0 ||
        ioctl(tun, TUNSETPERSIST, 1UL) < 0)
        return error_errno(error, "cannot make the sandbox's tap");
    return (int)if_nametoindex(GUEST_TAP_NAME);
}

static int configure_tap(int index, Error *error) {
    NetlinkBatch batch = {0};
    struct ifinfomsg link = {.ifi_index = index};

    /* No IPv6 address. Not acknowledged, because a kernel without IPv6 refuses it. */
    struct nlmsghdr *message = netlink_add(&batch, RTM_SETLINK, 0, &link, sizeof link);
    struct nlattr *families = mnl_attr_nest_start(message, IFLA_AF_SPEC);
    struct nlattr *ipv6 = mnl_attr_nest_start(message, AF_INET6);
    mnl_attr_put_u8(message, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(message, ipv6);
    mnl_attr_nest_end(message, families);
    TRY(netlink_commit(&batch, NETLINK_ROUTE, "turn IPv6 off on the sandbox's tap", error));

    batch = (NetlinkBatch){0};
    struct ether_addr mac;
    link.ifi_flags = link.ifi_change = IFF_UP;
    message = netlink_add(&batch, RTM_SETLINK, NLM_F_ACK, &link, sizeof link);
    mnl_attr_put(message, IFLA_ADDRESS, sizeof mac, ether_aton_r(GUEST_GATEWAY_MAC, &mac));

    struct ifaddrmsg address = {.ifa_family = AF_INET,
                                .ifa_prefixlen = __builtin_popcount(inet_addr(GUEST_NETMASK)),
                                .ifa_index = index};
    message = netlink_add(&batch, RTM_NEWADDR, NLM_F_ACK | NLM_F_CREATE, &address, sizeof address);
    mnl_attr_put_u32(message, IFA_LOCAL, inet_addr(GUEST_GATEWAY_ADDRESS));

    /* All but the guest's own address is local, so the kernel also drops any other source. */
    struct rtmsg route = {.rtm_family = AF_INET,
                          .rtm_table = RT_TABLE_MAIN,
                          .rtm_protocol = RTPROT_STATIC,
                          .rtm_scope = RT_SCOPE_HOST,
                          .rtm_type = RTN_LOCAL};
    message = netlink_add(&batch, RTM_NEWROUTE, NLM_F_ACK | NLM_F_CREATE, &route, sizeof route);
    mnl_attr_put_u32(message, RTA_OIF, index);
    return netlink_commit(&batch, NETLINK_ROUTE, "configure the sandbox's tap", error);
}

static int enable(int fd, int level, int option) {
    return setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

static int bind_transparent(int type, uint16_t port, Error *error) {
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(port)};
    if (fd < 0 || enable(fd, IPPROTO_IP, IP_TRANSPARENT) < 0 ||
        bind(fd, (struct sockaddr *)&any, sizeof any) < 0)
        return error_errno(error, "cannot make the gateway's sockets");
    return take_fd(&fd);
}

static int create_here(uid_t tap_owner, Network *network, Error *error) {
    if (unshare(CLONE_NEWNET) == 0)
        network->namespace_fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (network->namespace_fd < 0)
        return error_errno(error, "cannot make a network namespace");
    int index = create_tap(tap_owner, error);
    TRY(index);
    TRY(redirect_install(LISTENER_PORT, error));
    TRY(configure_tap(index, error));
    TRY(network->listener = bind_transparent(SOCK_STREAM, LISTENER_PORT, error));
    TRY(network->dns_fd = bind_transparent(SOCK_DGRAM, DNS_PORT, error));
    /* A tap has no path to probe, and a host's default such as BBR would spend CPU pacing it. */
    setsockopt(network->listener, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    /* Accepted connections inherit these. Keep-alive ends those that a guest has forgotten. */
    if (enable(network->listener, IPPROTO_TCP, TCP_NODELAY) < 0 ||
        enable(network->listener, SOL_SOCKET, SO_KEEPALIVE) < 0 ||
        enable(network->dns_fd, IPPROTO_IP, IP_PKTINFO) < 0 ||
        listen(network->listener, LISTENER_BACKLOG) < 0)
        return error_errno(error, "cannot make the gateway's sockets");
    return 0;
}

static void *create_and_exit(void *argument) {
    Creation *creation = argument;
    creation->result = create_here(creation->tap_owner, &creation->network, creation->error);
    return NULL;
}

/* A thread of its own, because without real root there is no way back to the host's namespace. */
static int create_on_new_thread(void *argument) {
    Creation *creation = argument;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, create_and_exit, creation);
    if (failure)
        return error_set(creation->error, failure, "cannot start a thread: %s", strerror(failure));
    pthread_join(thread, NULL);
    return creation->result;
}

int network_create(uid_t tap_owner, Network *ret, Error *error) {
    Creation creation = {.tap_owner = tap_owner, .network = {-1, -1, -1}, .error = error};
    int result = offload(create_on_new_thread, &creation);
    if (result < 0)
        network_close(&creation.network);
    else
        *ret = creation.network;
    return result;
}

void network_close(Network *network) {
    close_at(&network->listener);
    close_at(&network->dns_fd);
    close_at(&network->namespace_fd);
}
