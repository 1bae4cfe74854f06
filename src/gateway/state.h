/* What all parts of a gateway process share. */
#pragma once

#include "gateway/dns/names.h"
#include "gateway/limits.h"
#include "policy/policy.h"
#include "wire/mux.h"

typedef struct GatewayState {
    Policy *policy; /* may be replaced during any wait */
    GatewayLimits limits;
    Names *names;
    Mux *node;
} GatewayState;

extern GatewayState gateway;

/* How long a guest may take over a ClientHello, a handshake or a request's head. */
int64_t gateway_opening_ms(void);

/* Asks control through the node, and gives 1 with the reply. If the same `key` is being asked for
 * already, waits for that instead and gives 0: look in the cache again. */
int gateway_ask_once(const char *key, const json_t *request, json_t **ret, Error *error);
