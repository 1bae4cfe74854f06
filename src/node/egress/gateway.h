/* One running gateway process, and its place at the dialer. */
#pragma once

#include "wire/mux.h"

#include <sys/types.h>

typedef struct Gateway Gateway;

/* Reads the settings that all gateways share. */
int gateways_init(Error *error);
void gateways_done(void);

/* Everything is borrowed. */
typedef struct GatewaySpec {
    const char *label; /* for the log */
    const char *cgroup;
    uid_t uid;
    int namespace_fd, listener, dns_fd, names_fd;
    StreamHandler *handler; /* serves what the gateway asks of control */
    void *context;
} GatewaySpec;

int gateway_start(const GatewaySpec *spec, json_t *plan, Gateway **ret, Error *error);
/* Returns once the dialer and the gateway go by `plan`. On failure, the caller must kill it. */
int gateway_configure(Gateway *gateway, json_t *plan, Error *error);
pid_t gateway_pid(const Gateway *gateway);
/* Waits until it dies or breaks the protocol. */
int gateway_wait(Gateway *gateway);
/* Returns how it ended, once its sockets are closed. */
const char *gateway_kill(Gateway *gateway);
/* Gives a live one a moment to send its log. */
void gateway_free(Gateway *gateway);
DEFINE_CLEANUP(Gateway, gateway_free)
