#include "api/ingress/address.h"

#include "api/ingress/ingress.h"
#include "base/text.h"
#include "http/url.h"

#include <stdio.h>
#include <string.h>

#define HOST_MARK "-sbx-"
#define UUID_DIGITS 32

bool port_host_parse(const char *authority, Id *ret_sandbox_id, int *ret_port) {
    Authority parsed;
    if (!authority_parse(authority, &parsed))
        return false;
    char *mark = parsed.host + strspn(parsed.host, "0123456789");
    const char *hex = text_after(mark, HOST_MARK);
    /* Any domain will do: whatever name led here, the guest's content has an origin of its own. */
    if (!hex || strspn(hex, "0123456789abcdef") != UUID_DIGITS || hex[UUID_DIGITS] != '.')
        return false;
    *mark = '\0';
    int64_t port;
    if (parsed.host[0] == '0' || !text_to_integer(parsed.host, 1, 65535, &port))
        return false;
    snprintf(ret_sandbox_id->text, sizeof(ret_sandbox_id->text), "sbx_%.8s-%.4s-%.4s-%.4s-%.12s",
             hex, hex + 8, hex + 12, hex + 16, hex + 20);
    *ret_port = (int)port;
    return true;
}

bool request_is_secure(const Exchange *exchange) {
    return exchange_is_tls(exchange) ||
           http_list_contains(exchange_header(exchange, "X-Forwarded-Proto"), "https");
}

static Authority addressed_as(const Exchange *exchange) {
    Authority parsed;
    return authority_parse(exchange_head(exchange)->authority, &parsed) ? parsed
                                                                        : (Authority){.port = -1};
}

char *port_host_url(Exchange *exchange, const char *sandbox_id, int port) {
    char hex[UUID_DIGITS + 1] = "", listener[16] = "";
    size_t length = 0;
    for (const char *c = text_after(sandbox_id, "sbx_"); c && *c && length < UUID_DIGITS; c++)
        if (*c != '-')
            hex[length++] = *c;
    int our_port = addressed_as(exchange).port;
    if (our_port >= 0)
        snprintf(listener, sizeof(listener), ":%d", our_port);
    return xasprintf("%s://%d" HOST_MARK "%s.%s%s/", request_is_secure(exchange) ? "https" : "http",
                     port, hex, ingress_domain(), listener);
}

char *share_path_url(Exchange *exchange, const char *token) {
    return xasprintf("%s://%s" SHARE_PATH_PREFIX "%s/",
                     request_is_secure(exchange) ? "https" : "http",
                     exchange_head(exchange)->authority, token);
}

bool port_hosts_are_reachable(Exchange *exchange) {
    return !text_equal(ingress_domain(), INGRESS_DOMAIN_DEFAULT) ||
           http_list_contains("localhost, 127.0.0.1, ::1", addressed_as(exchange).host);
}
