/* The gateway process, as the node that starts it sees it. */
#pragma once

/* Its descriptors. */
enum {
    GATEWAY_FD_NODE = 3, /* a mux, on which the node is the side that dialed */
    GATEWAY_FD_LISTENER,
    GATEWAY_FD_DNS,
    GATEWAY_FD_NAMES,  /* the file behind dns/names.h */
    GATEWAY_FD_DIALER, /* see dialer/protocol.h */
    GATEWAY_FD_TRUST,  /* from trust_pack */
};

/* {"plan", "limits"} -> {}. It serves nothing before the first of these. It answers later ones once
 * the flows that the plan refuses are closed. */
#define GATEWAY_OP_CONFIGURE "gateway.configure"
/* {} -> {}, once every flow is closed and the log is sent. */
#define GATEWAY_OP_STOP "gateway.stop"

extern const char *const gateway_syscalls[];

/* Before the process is confined, and after. */
void gateway_prepare(void);
int gateway_main(void);
