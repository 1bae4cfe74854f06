/* Other proxies, set up to do the gateway's job: one process, no log, a verified upstream. */
#pragma once

#include "bench/egress_load.h"

typedef struct RivalSetup {
    const char *folder; /* holds identity.pem and ca.pem */
    const Origin *origin;
} RivalSetup;

typedef struct Rival {
    pid_t pid;
    uint16_t raw_port, tls_port;
} Rival;

/* -ENOENT if the program is not installed. Only HAProxy has a raw port. */
int haproxy_start(const RivalSetup *setup, Rival *ret, Error *error);
int nginx_start(const RivalSetup *setup, Rival *ret, Error *error);
int mitmproxy_start(const RivalSetup *setup, Rival *ret, Error *error);
void rival_stop(Rival *rival);
