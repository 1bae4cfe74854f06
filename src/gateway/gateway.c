#include "gateway/gateway.h"

#include "gateway/audit.h"
#include "gateway/dialer/client.h"
#include "gateway/dns/responder.h"
#include "gateway/proxy/credentials.h"
#include "gateway/state.h"
#include "gateway/syscalls.h"
#include "gateway/tcp/flow.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define LAST_FLUSH_MS 1000

/* Neither socket nor connect: every way out comes from the dialer. */
const char *const gateway_syscalls[] = {SYSCALLS_OF_A_LOOP, "accept4",  "getsockname", "splice",
                                        "pread64",          "pwrite64", NULL};

/* The kernel reads only the low half of an int's register. */
static int deny_when(scmp_filter_ctx filter, int call, unsigned argument, int value) {
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                            SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value));
}

/* The sockets from the dialer belong to the host's namespace. Fast Open connects by sending, and IP
 * options can reroute, so both are as forbidden as connect itself. Nor may a descriptor be sent to
 * the node or the dialer: closing a socket that is set to linger would hold up their loops. */
static int narrow_socket_calls(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    uint32_t deny = SCMP_ACT_ERRNO(EPERM);
    int result =
        seccomp_rule_add(filter, deny, SCMP_SYS(sendto), 1,
                         SCMP_A3(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, MSG_FASTOPEN)) ||
        seccomp_rule_add(filter, deny, SCMP_SYS(sendmsg), 1,
                         SCMP_A2(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, MSG_FASTOPEN)) ||
        seccomp_rule_add(filter, deny, SCMP_SYS(setsockopt), 1, SCMP_A1(SCMP_CMP_NE, SOL_SOCKET)) ||
        deny_when(filter, SCMP_SYS(sendmsg), 0, GATEWAY_FD_NODE) ||
        deny_when(filter, SCMP_SYS(sendmsg), 0, GATEWAY_FD_DIALER) ||
        deny_when(filter, SCMP_SYS(fcntl), 1, F_DUPFD) ||
        deny_when(filter, SCMP_SYS(fcntl), 1, F_DUPFD_CLOEXEC) || seccomp_load(filter);
    seccomp_release(filter);
    return result;
}

void gateway_prepare(void) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
    if (narrow_socket_calls())
        abort();
}

static int configure(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    Policy *policy;
    TRY(policy_from_plan(json_object_get(request, "plan"), &policy, error));
    policy_unref_at(&gateway.policy);
    gateway.policy = policy;
    if (gateway.names) {
        credentials_forget();
        flows_enforce();
    } else {
        gateway.limits = limits_from_json(json_object_get(request, "limits"));
        gateway.names = names_open(GATEWAY_FD_NAMES, gateway.limits.names);
        dial_client_start(GATEWAY_FD_DIALER);
        responder_start(GATEWAY_FD_DNS);
        flows_start(GATEWAY_FD_LISTENER);
    }
    return stream_send_packed(stream, error, "{}");
}

static int stop(UNUSED void *context, Stream *stream, UNUSED json_t *request, Error *error) {
    flows_close_all();
    audit_flush(deadline_in(LAST_FLUSH_MS));
    return stream_send_packed(stream, error, "{}");
}

static int serve_node(void *context, Stream *stream, json_t *request, Error *error) {
    static const StreamRoute routes[] = {{GATEWAY_OP_CONFIGURE, configure},
                                         {GATEWAY_OP_STOP, stop}};
    return stream_dispatch(routes, COUNT(routes), context, stream, request, error);
}

static void run(UNUSED void *unused) {
    gateway.node = mux_new(GATEWAY_FD_NODE, &(MuxOptions){.handler = serve_node});
    mux_wait(gateway.node, NULL);
}

int gateway_main(void) {
    signal(SIGPIPE, SIG_IGN);
    memory_init(); /* tcp/flow.c gives back what this keeps */
    loop_run(run, NULL);
    _exit(EXIT_SUCCESS);
}
