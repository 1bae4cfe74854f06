#include "api/native/match.h"

#include "base/text.h"
#include "http/url.h"

#include <stdio.h>
#include <string.h>

typedef struct Capture {
    const char *start;
    size_t length;
    bool is_raw;
} Capture;

bool path_next_parameter(const char **cursor, PathParameter *ret) {
    const char *open = strchr(*cursor, '{');
    if (!open)
        return false;
    size_t length = strcspn(open + 1, "*}");
    snprintf(ret->name, sizeof ret->name, "%.*s", (int)length, open + 1);
    ret->takes_rest = open[length + 1] == '*';
    *cursor = strchr(open, '}') + 1;
    return true;
}

/* Whether `path` starts with the whole pattern. *ret_rest is what follows that. */
static bool fits(const char *pattern, const char *path, Capture *captures, const char **ret_rest) {
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        pattern += strcspn(pattern, "}") + 1;
        bool takes_rest = pattern[-2] == '*';
        size_t length = takes_rest ? strlen(path) : strcspn(path, "/:");
        if (length == 0 && !takes_rest)
            return false;
        *captures++ = (Capture){path, length, takes_rest};
        path += length;
    }
    *ret_rest = path;
    return true;
}

/* HEAD must have no effect, and opening a stream can start a program or hold a lease. */
static bool takes_method(const Route *route, const char *method) {
    if (text_equal(method, "HEAD") && !(route->flags & ROUTE_EVENTS) &&
        text_equal(route->method, "GET"))
        return true;
    return text_equal(route->method, method) || text_equal(route->method, "*");
}

static void choose(Call *call, const Route *route, const Capture *captures) {
    call->route = route;
    call->status = route->status ? route->status : 200;
    for (size_t i = 0; i < PATH_PARAMETERS_MAX && captures[i].start; i++) {
        char *decoded =
            captures[i].is_raw ? NULL : url_decode(captures[i].start, captures[i].length);
        call->parameters[i] = decoded ? decoded : xstrndup(captures[i].start, captures[i].length);
    }
}

int route_match(Call *call, Error *error) {
    const char *method = exchange_method(call->exchange);
    const char *path = exchange_path(call->exchange);
    if (text_after(path, "/api/v1/"))
        path += strlen("/api");
    char allowed[64] = "";
    const char *action = NULL;
    for (const RouteArea *const *area = route_areas; *area; area++)
        for (const Route *route = (*area)->routes; route->path; route++) {
            Capture captures[PATH_PARAMETERS_MAX] = {0};
            const char *rest;
            if (!fits(route->path, path, captures, &rest))
                continue;
            if (rest[0] == ':')
                action = rest;
            if (rest[0] != '\0')
                continue;
            if (takes_method(route, method)) {
                choose(call, route, captures);
                return 0;
            }
            size_t used = strlen(allowed);
            snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? ", " : "",
                     route->method);
        }

    if (allowed[0]) {
        call->status = 405;
        exchange_set_header(call->exchange, "Allow", allowed);
        return error_set(error, EINVAL, "%.200s takes %s, not %.20s", path, allowed, method);
    }
    if (action)
        return error_set(error, EINVAL, "unknown action \"%.64s\"", action);
    return error_set(error, ENOENT, "there is no route %.200s: see /openapi.json", path);
}

const char *call_parameter(const Call *call, const char *name) {
    const char *cursor = call->route->path;
    PathParameter parameter;
    for (size_t i = 0; path_next_parameter(&cursor, &parameter); i++)
        if (text_equal(parameter.name, name))
            return call->parameters[i];
    return NULL;
}
