/* Each look-up has a c-ares channel of its own. So it sees the host's files as they are now, uses a
 * fresh source port, and shares no state with another sandbox's. */
#include "gateway/dialer/resolve.h"

#include "base/task.h"

#include <ares.h>
#include <ifaddrs.h>
#include <string.h>

#define TRY_TIMEOUT_MS 2000
#define TRIES 2

typedef struct Lookup {
    bool is_done;
    int status;
    Resolved *resolved;
} Lookup;

static void collect(Resolved *resolved, const struct ares_addrinfo *info, int family) {
    size_t room = family == AF_INET ? RESOLVED_MAX / 2 : RESOLVED_MAX;
    for (const struct ares_addrinfo_node *node = info->nodes; node; node = node->ai_next)
        if (node->ai_family == family && resolved->count < room &&
            address_from_socket(node->ai_addr, &resolved->addresses[resolved->count]))
            resolved->count++;
}

static void on_result(void *argument, int status, UNUSED int timeouts, struct ares_addrinfo *info) {
    Lookup *lookup = argument;
    lookup->is_done = true;
    lookup->status = status;
    if (!info)
        return;
    collect(lookup->resolved, info, AF_INET);
    collect(lookup->resolved, info, AF_INET6);
    ares_freeaddrinfo(info);
}

typedef struct Readiness {
    ares_socket_t readable, writable;
    Condition changed;
} Readiness;

static void on_ready(int fd, short events, void *argument) {
    Readiness *readiness = argument;
    if (events & EV_READ)
        readiness->readable = fd;
    if (events & EV_WRITE)
        readiness->writable = fd;
    condition_wake(&readiness->changed);
}

static int run_once(ares_channel channel, Deadline deadline) {
    ares_socket_t sockets[ARES_GETSOCK_MAXNUM];
    struct event *events[ARES_GETSOCK_MAXNUM];
    Readiness readiness = {.readable = ARES_SOCKET_BAD, .writable = ARES_SOCKET_BAD};
    unsigned wanted = ares_getsock(channel, sockets, ARES_GETSOCK_MAXNUM);
    size_t count = 0;
    for (unsigned i = 0; i < ARES_GETSOCK_MAXNUM; i++) {
        short what = (wanted >> i & 1 ? EV_READ : 0) |
                     (wanted >> (i + ARES_GETSOCK_MAXNUM) & 1 ? EV_WRITE : 0);
        if (what) {
            events[count] = event_new(loop_base(), sockets[i], what, on_ready, &readiness);
            event_add(events[count++], NULL);
        }
    }
    struct timeval longest = {.tv_sec = 1}, storage;
    const struct timeval *next = ares_timeout(channel, &longest, &storage);
    int result = condition_wait(&readiness.changed,
                                deadline_in(next->tv_sec * 1000 + next->tv_usec / 1000 + 1));
    while (count > 0)
        event_free(events[--count]);
    if (result == -ECANCELED)
        return result;
    ares_process_fd(channel, readiness.readable, readiness.writable);
    return clock_monotonic_ms() < deadline ? 0 : -ETIMEDOUT;
}

int resolve(const char *name, Deadline deadline, Resolved *ret, Error *error) {
    *ret = (Resolved){0};
    if (address_parse(name, strlen(name), &ret->addresses[0]))
        ret->count = 1;
    if (ret->count > 0)
        return 0;

    ares_channel channel;
    struct ares_options options = {.timeout = TRY_TIMEOUT_MS, .tries = TRIES};
    int status = ares_init_options(&channel, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES);
    if (status != ARES_SUCCESS)
        return error_set(error, EIO, "cannot start a resolver: %s", ares_strerror(status));
    Lookup lookup = {.resolved = ret};
    struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    ares_getaddrinfo(channel, name, NULL, &hints, on_result, &lookup);
    int result = 0;
    while (!lookup.is_done && result == 0)
        result = run_once(channel, deadline);
    ares_destroy(channel);
    if (result < 0)
        return error_set(error, -result, "cannot resolve %s: %s", name, strerror(-result));
    if (ret->count == 0)
        return error_set(error, ENOENT, "cannot resolve %s: %s", name,
                         ares_strerror(lookup.status ? lookup.status : ARES_ENODATA));
    return 0;
}

bool address_is_this_host(const Address *address) {
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return true;
    Address unwrapped = address_unwrap(address), own;
    bool found = false;
    for (const struct ifaddrs *at = interfaces; at && !found; at = at->ifa_next)
        found =
            at->ifa_addr && address_from_socket(at->ifa_addr, &own) &&
            (memcmp(&own, address, sizeof own) == 0 || memcmp(&own, &unwrapped, sizeof own) == 0);
    freeifaddrs(interfaces);
    return found;
}
