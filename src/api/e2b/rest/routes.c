#include "api/e2b/rest/routes.h"

#include "api/e2b/reply.h"
#include "api/e2b/rest/call.h"
#include "base/text.h"
#include "http/quota.h"
#include "http/url.h"

#include <string.h>

/* In a path, ":sandbox" and ":name" each stand for one segment. */
static const struct Route {
    const char *method, *path;
    RestHandler *handler;
} routes[] = {
    {"POST", "/sandboxes", rest_create},
    {"POST", "/v2/sandboxes", rest_create},
    {"GET", "/sandboxes", rest_list},
    {"GET", "/v2/sandboxes", rest_list},
    {"GET", "/sandboxes/metrics", rest_many_metrics},
    {"GET", "/sandboxes/:sandbox", rest_get},
    {"DELETE", "/sandboxes/:sandbox", rest_kill},
    {"POST", "/sandboxes/:sandbox/connect", rest_connect},
    {"POST", "/v2/sandboxes/:sandbox/connect", rest_connect},
    {"POST", "/sandboxes/:sandbox/timeout", rest_set_timeout},
    {"POST", "/sandboxes/:sandbox/refreshes", rest_refresh},
    {"PUT", "/sandboxes/:sandbox/network", rest_update_network},
    {"GET", "/sandboxes/:sandbox/metrics", rest_metrics},
    {"GET", "/sandboxes/:sandbox/logs", rest_logs},
    {"GET", "/v2/sandboxes/:sandbox/logs", rest_logs},
    {"POST", "/secrets", rest_secret_create},
    {"GET", "/secrets", rest_secret_list},
    {"GET", "/secrets/:name", rest_secret_get},
    {"POST", "/secrets/:name", rest_secret_update},
    {"DELETE", "/secrets/:name", rest_secret_delete},
    {"GET", "/templates", rest_template_list},
    {"GET", "/v2/templates", rest_template_list},
    {"GET", "/default-templates", rest_template_list},
    {"GET", "/templates/aliases/:name", rest_template_alias},
};

/* The rest of the API, by the start of its paths. Refusals are 501: the SDKs take a 404 or a 409 to
 * mean that there was nothing to do. */
static const struct Area {
    const char *path, *feature;
} areas[] = {
    {"/sandboxes/:sandbox/pause", "pausing sandboxes"},
    {"/sandboxes/:sandbox/resume", "pausing sandboxes"},
    {"/sandboxes/:sandbox/paused-retention", "pausing sandboxes"},
    {"/sandboxes/:sandbox/snapshots", "snapshots"},
    {"/sandboxes/:sandbox/fork", "forking sandboxes"},
    {"/snapshots", "snapshots"},
    {"/volumes", "volumes"},
    {"/volumecontent", "volumes"},
    {"/templates", "building or changing templates and snapshots"},
    {"/v2/templates", "building or changing templates"},
    {"/v3/templates", "building or changing templates"},
    {"/default-templates", NULL},
    {"/sandboxes", NULL},
    {"/v2/sandboxes", NULL},
    {"/unstable/sandboxes", NULL},
    {"/secrets", NULL},
};

typedef struct Match {
    const char *rest; /* what follows the pattern, or NULL if the path does not start with it */
    const char *parameter;
    size_t parameter_length;
} Match;

static Match match_path(const char *pattern, const char *path) {
    Match match = {0};
    while (*pattern) {
        if (*pattern == ':') {
            match.parameter = path;
            match.parameter_length = strcspn(path, "/");
            if (match.parameter_length == 0)
                return match;
            path += match.parameter_length;
            pattern += strcspn(pattern, "/");
        } else if (*pattern++ != *path++) {
            return match;
        }
    }
    match.rest = *path == '\0' || *path == '/' ? path : NULL;
    return match;
}

static int read_body(Exchange *exchange, json_t **ret, Error *error) {
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    TRY(exchange_read_all(exchange, REST_BODY_MAX, &text, &length, error));
    if (length == 0) {
        *ret = json_object();
        return 0;
    }
    TRY(json_parse(text, length, ret, error));
    return json_is_object(*ret) ? 0 : error_set(error, EINVAL, "the body must be a JSON object");
}

static int run_route(RestCall *call, const struct Route *route, Match match, Error *error) {
    AUTO_FREE char *parameter =
        match.parameter ? url_decode(match.parameter, match.parameter_length) : NULL;
    json_auto_t *body = NULL;
    TRY(read_body(call->exchange, &body, error));
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    if (strstr(route->path, ":sandbox"))
        TRY(rest_find_sandbox(&call->caller, parameter, &sandbox, error));
    call->is_v2 = text_after(route->path, "/v2/");
    call->parameter = parameter;
    call->sandbox = sandbox;
    call->body = body;
    int result = route->handler(call, error);
    /* To these clients, a sandbox that ended meanwhile is one that does not exist. */
    if (result == -EHOSTDOWN && sandbox)
        return error_set(error, ENOENT, "sandbox \"%s\" was not found", parameter);
    return result;
}

static int authenticate(Exchange *exchange, Caller *ret, Error *error) {
    const char *key = exchange_header(exchange, "X-API-Key");
    const char *authorization = exchange_header(exchange, "Authorization");
    if (!key && authorization)
        key = text_after(authorization, "Bearer ");
    TRY(key_authenticate(key, ret, error));
    return quota_claim(exchange, ret->tenant_id.text, QUOTA_API, error);
}

static int dispatch(Exchange *exchange, const struct Area *area, Error *error) {
    const char *method = exchange_method(exchange), *path = exchange_path(exchange);
    RestCall call = {.exchange = exchange};
    TRY(authenticate(exchange, &call.caller, error));
    for (size_t i = 0; i < COUNT(routes); i++) {
        Match match = match_path(routes[i].path, path);
        if (text_equal(match.rest, "") && text_equal(routes[i].method, method))
            return run_route(&call, &routes[i], match, error);
    }
    if (strstr(area->path, ":sandbox")) {
        Match match = match_path(area->path, path);
        AUTO_FREE char *id = xstrndup(match.parameter, match.parameter_length);
        AUTO_SANDBOX Sandbox *sandbox = NULL;
        TRY(rest_find_sandbox(&call.caller, id, &sandbox, error));
    }
    if (area->feature)
        return error_set(error, ENOSYS, "Airlock does not support %s yet", area->feature);
    return error_set(error, ENOSYS, "Airlock does not support %s %s", method, path);
}

bool rest_serve(Exchange *exchange) {
    for (size_t i = 0; i < COUNT(areas); i++) {
        if (!match_path(areas[i].path, exchange_path(exchange)).rest)
            continue;
        Error error = {0};
        if (!e2b_admit_browser(exchange) && dispatch(exchange, &areas[i], &error) < 0)
            e2b_reply_error(exchange, &error);
        return true;
    }
    return false;
}
