#include "policy/explain.h"

#include "policy/fields.h"

#include <stdio.h>
#include <string.h>

int url_split(const char *text, Url *ret, Error *error) {
    static const struct {
        const char *prefix;
        Protocol protocol;
        uint16_t port;
    } schemes[] = {{"https://", PROTOCOL_TLS, 443},
                   {"wss://", PROTOCOL_TLS, 443},
                   {"http://", PROTOCOL_HTTP, 80},
                   {"ws://", PROTOCOL_HTTP, 80},
                   {"ssh://", PROTOCOL_OTHER, 22}};
    const char *slashes = strchr(text, '/');
    bool has_scheme = slashes && slashes > text && slashes[-1] == ':' && slashes[1] == '/';
    Url url = {.protocol = has_scheme ? PROTOCOL_OTHER : PROTOCOL_TLS};
    uint16_t usual_port = has_scheme ? 0 : 443;
    for (size_t i = 0; i < COUNT(schemes); i++)
        if (strncasecmp(text, schemes[i].prefix, strlen(schemes[i].prefix)) == 0) {
            url.protocol = schemes[i].protocol;
            usual_port = schemes[i].port;
        }
    const char *host = has_scheme ? slashes + 2 : text;
    size_t host_length = strcspn(host, "/?#");
    if (!host_port_parse(host, host_length, &url.host))
        return error_field(error, EINVAL, "url",
                           "url needs a host name or an address, with no user name");
    url.host.port = url.host.port ? url.host.port : usual_port;
    if (!url.host.port)
        return error_field(error, EINVAL, "url", "url needs a port, as in tcp://db.example:5432");
    const char *target = host + host_length;
    size_t length = strcspn(target, "#");
    if (length > PATH_LENGTH_MAX)
        return error_field(error, EINVAL, "url", "url has a path of more than %d bytes",
                           PATH_LENGTH_MAX);
    snprintf(url.target, sizeof url.target, "%s%.*s", target[0] == '/' ? "" : "/", (int)length,
             target);
    *ret = url;
    return 0;
}

PolicyQuery url_query(const Url *url, const char *method) {
    bool is_http = url->protocol != PROTOCOL_OTHER && method;
    return (PolicyQuery){
        .name = url->host.is_address ? NULL : url->host.name.text,
        .address = url->host.is_address ? &url->host.address : NULL,
        .port = url->host.port,
        .protocol = url->protocol,
        .method = is_http ? method : NULL,
        .target = is_http ? url->target : NULL,
    };
}

int policy_explain(const Policy *policy, const char *url, const char *method, const char *address,
                   json_t **ret, Error *error) {
    Url parts;
    TRY(url_split(url, &parts, error));
    if (method && !is_word(method, "-_", 32))
        return error_field(error, EINVAL, "method", "method must be an HTTP method such as GET");
    Address resolved;
    if (address && !address_parse(address, strlen(address), &resolved))
        return error_field(error, EINVAL, "address", "address must be an IP address");
    PolicyQuery connection = url_query(&parts, NULL);
    PolicyQuery request = url_query(&parts, method ? method : "GET");
    if (address && !parts.host.is_address)
        connection.address = request.address = &resolved;

    /* As in the gateway, a request is judged only on a connection that is inspected. */
    Decision decision = policy_decide(policy, &connection);
    bool inspected = decision.allowed && decision.inspect;
    if (inspected)
        decision = policy_decide(policy, &request);
    const Binding *bindings[POLICY_BINDINGS_PER_REQUEST_MAX];
    size_t count = inspected && decision.allowed ? policy_bindings(policy, &request, bindings) : 0;
    json_t *names = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(names, json_string(bindings[i]->name));
    DecisionText text;
    decision_describe(&decision, &request, &text);
    *ret = json_pack("{sb ss ss sb sb so}", "allowed", decision.allowed, "rule", text.rule,
                     "message", text.sentence, "inspected", inspected, "depends_on_address",
                     decision.needs_address, "credentials", names);
    return 0;
}
