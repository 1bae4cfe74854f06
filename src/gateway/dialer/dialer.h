/* The dialer process, as the node that starts it sees it. It is the only part of egress with a
 * route, and trusts no gateway: it holds each sandbox's policy and checks every request against it.
 */
#pragma once

/* A SOCK_SEQPACKET pair. Each packet is one byte and two descriptors, and attaches a sandbox: a mux
 * on which the node is the side that dialed, then the gateway's channel (see dialer/protocol.h).
 * Closing the mux detaches it. */
#define DIALER_FD_NODE 3

/* {"plan", "proxy"?} -> {}. Nothing is dialed for a sandbox before the first of these. */
#define DIALER_OP_CONFIGURE "dialer.configure"

extern const char *const dialer_syscalls[];

int dialer_main(void);
