/* The URLs of a guest's port: by host name, PORT-sbx-HEX.DOMAIN, and by a share link's path. */
#pragma once

#include "base/id.h"
#include "http/exchange.h"

#define SHARE_PATH_PREFIX "/share/"
/* Names a share link's token in a query, and in the cookie that then stands for it. */
#define SHARE_PARAMETER "airlock_share"

/* False if `authority` is not a port's host name. */
bool port_host_parse(const char *authority, Id *ret_sandbox_id, int *ret_port);

/* With the scheme and port by which `exchange` reached us. For the caller to free. */
char *port_host_url(Exchange *exchange, const char *sandbox_id, int port);
char *share_path_url(Exchange *exchange, const char *token);
/* Whether that client can be expected to resolve the host names. */
bool port_hosts_are_reachable(Exchange *exchange);
/* By our own TLS, or by the word of a proxy in front of us. */
bool request_is_secure(const Exchange *exchange);
