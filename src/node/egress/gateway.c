#include "node/egress/gateway.h"

#include "base/log.h"
#include "base/offload.h"
#include "base/setting.h"
#include "gateway/dialer/dialer.h"
#include "gateway/dialer/upstream_proxy.h"
#include "gateway/gateway.h"
#include "gateway/limits.h"
#include "gateway/tls/trust.h"
#include "node/egress/dialer.h"
#include "node/egress/helper.h"

#include <sys/socket.h>

#define CONFIGURE_MS 10000
#define STOP_MS 1500
#define REATTACH_MS 200
#define STREAMS_MAX 32
#define FILES_PER_CONNECTION 7 /* two sockets, two pipes and an idle upstream */

struct Gateway {
    Helper *process;
    Mux *mux;
    Lock configuring;
    json_t *plan;
    int channel; /* the dialer's end, kept for the next dialer */
    Mux *dialer;
    Task *dialer_watcher;
};

static GatewayLimits limits;
static json_t *proxy;
static int trust_fd = -1;

static int pack_trust(void *error) {
    return trust_pack(setting_text("AIRLOCK_EGRESS_EXTRA_CA", NULL), error);
}

int gateways_init(Error *error) {
    TRY(limits_from_settings(&limits, error));
    TRY(upstream_proxy_from_settings(&proxy, error));
    TRY(trust_fd = offload(pack_trust, error));
    return 0;
}

void gateways_done(void) {
    dialer_stop();
    close_at(&trust_fd);
    json_decref(TAKE(proxy));
}

static int configure_dialer(const Gateway *gateway, Error *error) {
    json_auto_t *request =
        json_pack("{ss sO sO*}", "op", DIALER_OP_CONFIGURE, "plan", gateway->plan, "proxy", proxy);
    return mux_call(gateway->dialer, request, deadline_in(CONFIGURE_MS), NULL, error);
}

int gateway_configure(Gateway *gateway, json_t *plan, Error *error) {
    HOLD_LOCK(&gateway->configuring);
    json_decref(gateway->plan);
    gateway->plan = json_incref(plan);
    TRY(configure_dialer(gateway, error));
    json_auto_t *request = json_pack("{ss sO so}", "op", GATEWAY_OP_CONFIGURE, "plan", plan,
                                     "limits", limits_to_json(&limits));
    return mux_call(gateway->mux, request, deadline_in(CONFIGURE_MS), NULL, error);
}

static int reattach(Gateway *gateway, Error *error) {
    HOLD_LOCK(&gateway->configuring);
    Mux *fresh;
    TRY(dialer_attach(gateway->channel, &fresh, error));
    mux_free(gateway->dialer);
    gateway->dialer = fresh;
    return configure_dialer(gateway, error);
}

/* Open connections do not depend on the dialer, so its death need not end them. */
static void watch_dialer(void *argument) {
    Gateway *gateway = argument;
    Error error;
    while (mux_wait(gateway->dialer, NULL) != -ECANCELED && task_sleep(REATTACH_MS) == 0) {
        if (reattach(gateway, &error) < 0) {
            mux_fail(gateway->mux, &error);
            return;
        }
    }
}

int gateway_start(const GatewaySpec *spec, json_t *plan, Gateway **ret, Error *error) {
    CLEANUP(gateway_free_at) Gateway *gateway = NEW(Gateway);
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = -1;
    AUTO_CLOSE int channel = -1;
    gateway->channel = -1;
    TRY(socket_pair(SOCK_STREAM, &ours, &theirs, error));
    TRY(socket_pair(SOCK_SEQPACKET, &gateway->channel, &channel, error));
    TRY(dialer_attach(gateway->channel, &gateway->dialer, error));

    /* In the order of GATEWAY_FD_*. */
    const int fds[] = {theirs, spec->listener, spec->dns_fd, spec->names_fd, channel, trust_fd};
    JailSpec jail = {
        .role = "gateway",
        .fds = fds,
        .fd_count = COUNT(fds),
        .network_fd = spec->namespace_fd,
        .uid = spec->uid,
        .cgroup = spec->cgroup,
        .limits = {.memory_mib = limits.memory_mib,
                   .cpus = 1,
                   .files = (int)(limits.connections * FILES_PER_CONNECTION + limits.requests + 64),
                   .file_size_mib = 8},
        .syscalls = gateway_syscalls};
    TRY(helper_start(&jail, spec->label, &gateway->process, error));
    close_at(&theirs);
    gateway->mux = mux_new(take_fd(&ours), &(MuxOptions){.dialed = true,
                                                         .handler = spec->handler,
                                                         .context = spec->context,
                                                         .streams_max = STREAMS_MAX});
    TRY(gateway_configure(gateway, plan, error));
    gateway->dialer_watcher = task_start(watch_dialer, gateway);
    *ret = TAKE(gateway);
    return 0;
}

pid_t gateway_pid(const Gateway *gateway) {
    return helper_pid(gateway->process);
}

int gateway_wait(Gateway *gateway) {
    return mux_wait(gateway->mux, NULL);
}

const char *gateway_kill(Gateway *gateway) {
    return helper_end(gateway->process);
}

void gateway_free(Gateway *gateway) {
    TASK_SHIELD;
    if (gateway->dialer_watcher) {
        task_stop(gateway->dialer_watcher);
        json_auto_t *request = json_pack("{ss}", "op", GATEWAY_OP_STOP);
        mux_call(gateway->mux, request, deadline_in(STOP_MS), NULL, NULL);
    }
    helper_free(gateway->process);
    mux_free(gateway->mux);
    mux_free(gateway->dialer);
    close_at(&gateway->channel);
    json_decref(gateway->plan);
    free(gateway);
}
