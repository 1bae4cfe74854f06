/* Passes a request on to an HTTP server in a guest, and its answer back. Upgrades pass through. */
#pragma once

#include "control/sandbox.h"
#include "http/exchange.h"

/* Carries an API key to a port's host name. No guest sees it. */
#define INGRESS_KEY_FIELD "X-Airlock-Key"

typedef struct ProxyOptions {
    const char *target; /* path and query for the guest; NULL: the request's own */
    const char *host;   /* NULL: the request's own, or with a `prefix` localhost:PORT */
    /* Request fields that the guest must not see, then NULL. May be NULL. */
    const char *const *hidden_fields;
    /* The browser takes the response as coming from the API's own origin. So the guest sees no
     * cookies or API keys and sets no cookies, and its content is confined. */
    bool shares_api_origin;
    /* The path that was cut from the front of the target, put back into redirects. May be NULL. */
    const char *prefix;
    /* Granted to a WebSocket for which the guest picks no subprotocol. May be NULL. */
    const char *subprotocol;
} ProxyOptions;

/* Returns once the response has ended or the client has left. After a failure, exchange_status says
 * whether the caller can still answer. It is -ECONNREFUSED if nothing listens on the port. Fields
 * already set on the exchange's response are added, unless the guest sends its own. */
int ingress_proxy(Exchange *exchange, const Sandbox *sandbox, int port, const ProxyOptions *options,
                  Error *error);

/* Adds the sandboxing content security policy and nosniff, for any guest content that is served
 * from the API's origin. */
void ingress_confine(HttpFields *response);

/* Answers a request for "Upgrade: tcp" with a raw connection to the port, half-closes included. */
#define TUNNEL_PROTOCOL "tcp"
int ingress_tunnel(Exchange *exchange, const Sandbox *sandbox, int port, Error *error);
