#include "gateway/tcp/flow.h"

#include "base/text.h"
#include "gateway/dns/responder.h"
#include "gateway/proxy/request.h"
#include "gateway/state.h"
#include "gateway/tcp/reply.h"
#include "gateway/tcp/route.h"
#include "wire/guest.h"

#include <arpa/inet.h>
#include <malloc.h>
#include <unistd.h>

#define DNS_PORT 53
#define HTTP_PORT 80
#define ACCEPTS_PER_TURN 32
#define ACCEPT_RETRY_MS 100
#define TRIM_AFTER_SECONDS 1

typedef struct Flow {
    Route route;
    bool is_to_gateway;
    Task *task;
    bool is_revoked;
    LIST_ENTRY(Flow) link;
} Flow;

static LIST_HEAD(, Flow) flows;
static int64_t flow_count, revoked_count;
static Condition flow_ended;
static Task *acceptor;
static struct event *trim_timer;

static Flow *flow_new(int fd) {
    struct sockaddr_in target = {0};
    getsockname(fd, (struct sockaddr *)&target, &(socklen_t){sizeof target});
    Flow *flow = NEW(Flow);
    flow->route.fd = fd;
    flow->is_to_gateway = target.sin_addr.s_addr == inet_addr(GUEST_GATEWAY_ADDRESS);

    Destination *destination = &flow->route.destination;
    const char *name = names_find(gateway.names, target.sin_addr);
    destination->dialed.fd = -1;
    destination->query.port = ntohs(target.sin_port);
    if (name) {
        TEXT_COPY(destination->name.text, name);
        destination->query.name = destination->name.text;
    } else {
        address_from_socket((struct sockaddr *)&target, &destination->address);
        destination->query.address = &destination->address;
    }
    return flow;
}

static void flow_free(Flow *flow) {
    close_at(&flow->route.fd);
    close_at(&flow->route.destination.dialed.fd);
    free(flow);
}

static void trim_memory(UNUSED int fd, UNUSED short events, UNUSED void *unused) {
    malloc_trim(0);
}

static void run_flow(void *argument) {
    Flow *flow = argument;
    uint16_t port = flow->route.destination.query.port;
    if (port == DNS_PORT)
        responder_serve_stream(flow->route.fd);
    else if (flow->is_to_gateway && port == HTTP_PORT)
        reply_with_refusals(flow->route.fd);
    else
        route_serve(&flow->route);

    LIST_REMOVE(flow, link);
    flow_count--;
    revoked_count -= flow->is_revoked;
    condition_wake(&flow_ended);
    evtimer_add(trim_timer, &(struct timeval){.tv_sec = TRIM_AFTER_SECONDS});
    task_release(flow->task);
    flow_free(flow);
}

static void turn_away(Flow *flow) {
    Refusal refusal;
    refuse(&refusal, 429, "max-connections", "the sandbox has %lld connections open already",
           (long long)flow_count);
    audit_end(&(AuditEntry){.kind = "connection", .query = &flow->route.destination.query},
              &refusal);
    socket_abort_on_close(flow->route.fd);
    flow_free(flow);
}

static void accept_flows(void *argument) {
    int listener = *(const int *)argument;
    for (unsigned count = 1; !task_is_cancelled(); count++) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno == EAGAIN)
                task_wait_fd(listener, EV_READ, FOREVER);
            else
                task_sleep(errno == ECONNABORTED ? 0 : ACCEPT_RETRY_MS);
            continue;
        }
        Flow *flow = flow_new(fd);
        if (flow_count >= gateway.limits.connections) {
            turn_away(flow);
        } else {
            flow->task = task_start(run_flow, flow);
            LIST_INSERT_HEAD(&flows, flow, link);
            flow_count++;
        }
        if (count % ACCEPTS_PER_TURN == 0)
            task_yield();
    }
}

void flows_start(int listener) {
    static int kept;
    kept = listener;
    trim_timer = evtimer_new(loop_base(), trim_memory, NULL);
    acceptor = task_start(accept_flows, &kept);
}

static void revoke_flow(Flow *flow) {
    revoked_count += !flow->is_revoked;
    flow->is_revoked = true;
    task_cancel(flow->task);
}

static void await_revoked(void) {
    while (revoked_count > 0 && condition_wait(&flow_ended, FOREVER) == 0) {
    }
}

void flows_enforce(void) {
    Flow *flow;
    LIST_FOREACH (flow, &flows, link)
        if (!route_still_holds(&flow->route))
            revoke_flow(flow);
    requests_enforce();
    await_revoked();
    task_yield(); /* resets of HTTP/2 streams are written on the loop's next turn */
}

void flows_close_all(void) {
    task_stop(TAKE(acceptor));
    Flow *flow;
    LIST_FOREACH (flow, &flows, link)
        revoke_flow(flow);
    await_revoked();
}
