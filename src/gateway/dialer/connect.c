#include "gateway/dialer/connect.h"

#include "base/task.h"
#include "gateway/dialer/resolve.h"
#include "gateway/dialer/upstream_proxy.h"

#include <netinet/tcp.h>
#include <string.h>

#define ATTEMPT_MS 4000 /* for an address that is not the last */
#define KEEPALIVE_SECONDS 60

typedef struct Dial {
    Policy *const *policy;
    const json_t *proxy;
    PolicyQuery query;
    Deadline deadline;
    DialReply *reply;
} Dial;

static int connect_address(const Address *address, uint16_t port, Deadline deadline, Error *error) {
    struct sockaddr_storage target;
    socklen_t length = address_to_socket(address, port, &target);
    AUTO_CLOSE int fd = socket(target.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int result = fd < 0 ? -errno : 0;
    /* The second connect gives the outcome. It also marks the socket as connected for good, so that
     * whoever gets it cannot aim it elsewhere with a Fast Open send. */
    while (result == 0 && connect(fd, (struct sockaddr *)&target, length) < 0)
        result = errno == EINPROGRESS || errno == EALREADY ? task_wait_fd(fd, EV_WRITE, deadline)
                                                           : -errno;
    if (result < 0)
        return error_set(error, -result, "cannot connect to %s, port %u: %s",
                         address_format(address).text, port, strerror(-result));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    return take_fd(&fd);
}

static Deadline attempt_deadline(const Dial *dial, bool is_last) {
    Deadline soon = deadline_in(ATTEMPT_MS);
    return is_last || soon > dial->deadline ? dial->deadline : soon;
}

static int connect_through_proxy(const Dial *dial, Error *error) {
    Resolved found;
    AUTO_CLOSE int fd =
        resolve(json_get_string(dial->proxy, "host"), dial->deadline, &found, error);
    if (fd == 0)
        fd = -ENOENT;
    for (size_t i = 0; fd < 0 && i < found.count; i++)
        fd = connect_address(&found.addresses[i], json_get_integer(dial->proxy, "port"),
                             attempt_deadline(dial, i + 1 == found.count), error);
    if (fd < 0)
        return error_wrap(error, fd, "the upstream proxy is out of reach");
    AddressText address = address_format(&dial->reply->address);
    TRY(upstream_proxy_tunnel(dial->proxy, fd, dial->query.name ? dial->query.name : address.text,
                              dial->query.port, dial->deadline, error));
    return take_fd(&fd);
}

static int judge(const Dial *dial) {
    Decision decision = policy_decide(*dial->policy, &dial->query);
    return decision.allowed ? 0 : refuse_by_policy(&dial->reply->refusal, &decision, &dial->query);
}

static int judge_address(Dial *dial, const Address *address) {
    DialReply *reply = dial->reply;
    reply->has_address = true;
    reply->address = *address;
    dial->query.address = &reply->address;
    dial->query.address_is_host = reply->address_is_host = address_is_this_host(address);
    return judge(dial);
}

static int connect_any(Dial *dial, const Resolved *found) {
    Error error = {0};
    int result = -ENOENT;
    for (size_t i = 0; i < found->count && !task_is_cancelled(); i++) {
        const Address *address = &found->addresses[i];
        result = judge_address(dial, address);
        if (result < 0)
            continue;
        if (upstream_proxy_applies(dial->proxy, dial->query.name, address)) {
            /* The proxy may pick any of them. */
            for (size_t other = found->count; other-- > 0;)
                TRY(judge_address(dial, &found->addresses[other]));
            result = connect_through_proxy(dial, &error);
            break;
        }
        result = connect_address(address, dial->query.port,
                                 attempt_deadline(dial, i + 1 == found->count), &error);
        if (result >= 0)
            break;
    }
    return result < 0 && error.code ? refuse_for_error(&dial->reply->refusal, &error) : result;
}

static int connect_name(Dial *dial) {
    Error error;
    Resolved found;
    TRY(judge(dial)); /* before the name can reach a resolver */
    if (resolve(dial->query.name, dial->deadline, &found, &error) == 0)
        return connect_any(dial, &found);
    /* Behind a proxy, outside names often resolve only there. */
    bool leave_to_proxy = upstream_proxy_applies(dial->proxy, dial->query.name, NULL) &&
                          !policy_decide(*dial->policy, &dial->query).needs_address;
    int fd = leave_to_proxy ? connect_through_proxy(dial, &error) : -1;
    return fd < 0 ? refuse_for_error(&dial->reply->refusal, &error) : fd;
}

int connect_checked(Policy *const *policy, const json_t *proxy, const DialRequest *request,
                    DialReply *reply) {
    HostName name;
    size_t length = strnlen(request->name.text, sizeof request->name.text);
    if (request->port == 0 || (length > 0 && !host_name_parse(request->name.text, length, &name)))
        return refuse(&reply->refusal, 400, "name", "the destination is not a host and a port");

    Dial dial = {.policy = policy,
                 .proxy = proxy,
                 .query = {.name = length > 0 ? name.text : NULL, .port = request->port},
                 .deadline = deadline_in(DIAL_TIMEOUT_MS),
                 .reply = reply};
    AUTO_CLOSE int fd =
        length > 0 ? connect_name(&dial) : connect_any(&dial, &(Resolved){{request->address}, 1});
    TRY(fd);
    TRY(judge(&dial)); /* the policy may have changed meanwhile */
    return take_fd(&fd);
}
