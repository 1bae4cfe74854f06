#include "guest/network.h"

#include "base/file.h"
#include "base/text.h"
#include "wire/guest.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DEVICE "eth0"

static struct sockaddr address_of(const char *text) {
    struct sockaddr_in address = {.sin_family = AF_INET};
    inet_pton(AF_INET, text, &address.sin_addr);
    struct sockaddr generic;
    memcpy(&generic, &address, sizeof generic);
    return generic;
}

static int set_address(int control, unsigned long which, const char *text) {
    return ioctl(control, which, &(struct ifreq){.ifr_name = DEVICE, .ifr_addr = address_of(text)});
}

static int bring_up(int control, const char *device) {
    struct ifreq request = {0};
    TEXT_COPY(request.ifr_name, device);
    if (ioctl(control, SIOCGIFFLAGS, &request) < 0)
        return -1;
    request.ifr_flags |= IFF_UP;
    return ioctl(control, SIOCSIFFLAGS, &request);
}

int network_configure(Error *error) {
    AUTO_CLOSE int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0 || bring_up(control, "lo") < 0)
        return error_errno(error, "cannot bring up loopback");
    if (if_nametoindex(DEVICE) == 0)
        return 0;

    /* The gateway carries no IPv6, and looking for routers would wake an idle guest. */
    TRY(file_write("/proc/sys/net/ipv6/conf/" DEVICE "/disable_ipv6", "1", error));
    struct rtentry route = {.rt_dst = address_of("0.0.0.0"),
                            .rt_genmask = address_of("0.0.0.0"),
                            .rt_gateway = address_of(GUEST_GATEWAY_ADDRESS),
                            .rt_flags = RTF_UP | RTF_GATEWAY};
    if (set_address(control, SIOCSIFADDR, GUEST_ADDRESS) < 0 ||
        set_address(control, SIOCSIFNETMASK, GUEST_NETMASK) < 0 || bring_up(control, DEVICE) < 0 ||
        ioctl(control, SIOCADDRT, &route) < 0)
        return error_errno(error, "cannot configure " DEVICE);
    unlink("/etc/resolv.conf"); /* it may be a link */
    return file_write("/etc/resolv.conf", "nameserver " GUEST_GATEWAY_ADDRESS "\n", error);
}
