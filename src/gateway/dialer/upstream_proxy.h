/* A company's HTTP proxy, through which connections are tunnelled with CONNECT. */
#pragma once

#include "base/clock.h"
#include "base/json.h"
#include "policy/name.h"

/* From AIRLOCK_EGRESS_PROXY and AIRLOCK_EGRESS_NO_PROXY: {"host", "port", "authorization"?,
 * "except": [text]}. *ret is NULL if there is no proxy. */
int upstream_proxy_from_settings(json_t **ret, Error *error);
/* `proxy` may be NULL, as may one of `name` and `address`. */
bool upstream_proxy_applies(const json_t *proxy, const char *name, const Address *address);
/* Makes a connection to the proxy a tunnel. Reads nothing past the proxy's answer. */
int upstream_proxy_tunnel(const json_t *proxy, int fd, const char *host, uint16_t port,
                          Deadline deadline, Error *error);
