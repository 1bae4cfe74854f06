#include "policy/suggest.h"

#include "base/text.h"
#include "policy/credential.h"
#include "policy/document.h"
#include "policy/fields.h"
#include "policy/path.h"

#include <string.h>

#define PATHS_PER_RULE_MAX 8
#define SEGMENTS_MAX 8
#define LEFT_OUT_MAX 100

/* Objects serve as ordered sets here. */
static json_t *member(json_t *object, const char *key) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

static json_t *keys_of(json_t *set) {
    json_t *keys = json_array();
    for (void *at = json_object_iter(set); at; at = json_object_iter_next(set, at))
        json_array_append_new(keys, json_string(json_object_iter_key(at)));
    return keys;
}

/* The guest chose these bytes, so nothing in them may act as a wildcard. */
static char *destination_of(const json_t *entry) {
    const char *host = json_get_string(entry, "host");
    host = host ? host : json_get_string(entry, "address");
    int64_t port = json_get_integer(entry, "port");
    HostName name;
    Address address;
    AUTO_FREE char *text = NULL;
    if (host && host_name_parse(host, strlen(host), &name))
        text = xstrdup(name.text);
    else if (host && address_parse(host, strlen(host), &address))
        text = xasprintf(address_is_ipv4(&address) ? "%s" : "[%s]", address_format(&address).text);
    return text && port > 0 && port <= UINT16_MAX ? xasprintf("%s:%d", text, (int)port)
                                                  : TAKE(text);
}

static char *first_segments(const char *path, int count) {
    size_t length = 0;
    for (; count > 0 && path[length] == '/'; count--) {
        size_t segment = strcspn(path + length + 1, "/?");
        if (segment == 0 || memchr(path + length + 1, '*', segment))
            break;
        length += segment + 1;
    }
    return length ? xstrndup(path, length) : xstrdup("/");
}

/* The longest prefixes of which a few cover all the paths. */
static json_t *cover(json_t *paths) {
    for (int depth = SEGMENTS_MAX;; depth--) {
        json_auto_t *prefixes = json_object();
        for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at)) {
            AUTO_FREE char *prefix = first_segments(json_object_iter_key(at), depth);
            member(prefixes, prefix);
        }
        if (json_object_size(prefixes) <= PATHS_PER_RULE_MAX)
            return keys_of(prefixes);
    }
}

static json_t *rule_for(const char *destination, const char *method, json_t *paths) {
    json_t *rule = json_pack("{ss s[s]}", "host", destination, "methods", method);
    bool has_slashes = false;
    for (void *at = json_object_iter(paths); at; at = json_object_iter_next(paths, at)) {
        if (path_ambiguity(json_object_iter_key(at), true))
            return rule;
        has_slashes |= path_ambiguity(json_object_iter_key(at), false) != NULL;
    }
    json_object_set_new(rule, "paths", cover(paths));
    if (has_slashes)
        json_object_set_new(rule, "percent_encoding", json_string("allow_slashes"));
    return rule;
}

typedef struct Traffic {
    json_t *methods; /* destination -> method -> paths */
    json_t *raw;     /* destinations that took another protocol */
    json_t *secrets;
    json_t *left_out;
} Traffic;

static void note(Traffic *traffic, const json_t *entry, bool include_denied) {
    AUTO_FREE char *destination = destination_of(entry);
    if (!destination)
        return;
    bool denied = text_equal(json_get_string(entry, "action"), "deny");
    const char *rule = json_get_string(entry, "rule");
    bool could_be_allowed = include_denied && (!rule || text_after(rule, "sandbox:"));
    if (denied && !could_be_allowed) {
        if (json_object_size(traffic->left_out) < LEFT_OUT_MAX)
            member(traffic->left_out, destination);
        return;
    }
    if (!denied && text_equal(json_get_string(entry, "kind"), "dns"))
        return;
    json_t *methods = member(traffic->methods, destination);
    const char *method = json_get_string(entry, "method");
    const char *path = json_get_string(entry, "path");
    if (is_word(method, "-_", 32) && path)
        member(member(methods, method), path);
    else if (text_equal(json_get_string(entry, "protocol"), "tcp"))
        member(traffic->raw, destination);
    const json_t *names = json_object_get(entry, "credentials");
    for (size_t i = 0; i < json_array_size(names); i++)
        member(traffic->secrets, json_string_value(json_array_get(names, i)));
}

static json_t *rules_for(Traffic *traffic, const char *destination, json_t *methods) {
    if (json_object_size(methods) == 0 || json_object_get(traffic->raw, destination))
        return json_pack("[s]", destination);
    json_t *rules = json_array();
    const char *method = NULL;
    json_t *paths = NULL;
    json_object_foreach (methods, method, paths) {
        json_array_append_new(rules, rule_for(destination, method, paths));
    }
    return rules;
}

static json_t *allow_list(Traffic *traffic) {
    json_t *allow = json_array();
    size_t size = 0;
    const char *destination = NULL;
    json_t *methods = NULL;
    json_object_foreach (traffic->methods, destination, methods) {
        json_auto_t *rules = rules_for(traffic, destination, methods);
        size_t more = json_dumpb(rules, NULL, 0, JSON_COMPACT);
        if (size + more <= DOCUMENT_SIZE_MAX / 4 * 3 &&
            json_array_size(allow) + json_array_size(rules) <= LAYER_RULES_MAX) {
            json_array_extend(allow, rules);
            size += more;
        } else {
            member(traffic->left_out, destination);
        }
    }
    return allow;
}

static json_t *used_credentials(const json_t *credentials, const json_t *secrets) {
    json_t *used = json_array();
    for (size_t i = 0; i < json_array_size(credentials); i++) {
        AUTO_CREDENTIAL credential = {0};
        if (credential_parse(json_array_get(credentials, i), &credential, NULL) == 0 &&
            json_object_get(secrets, json_string_value(json_array_get(credential.secrets, 0))))
            json_array_append(used, json_array_get(credentials, i));
    }
    return used;
}

json_t *policy_suggest(const json_t *entries, const json_t *credentials, bool include_denied) {
    json_auto_t *sets = json_object();
    Traffic traffic = {member(sets, "methods"), member(sets, "raw"), member(sets, "secrets"),
                       member(sets, "left_out")};
    for (size_t i = 0; i < json_array_size(entries); i++)
        note(&traffic, json_array_get(entries, i), include_denied);
    json_t *policy = json_pack("{ss s{ss so} ss}", "version", "v1", "egress", "default_action",
                               "deny", "allow", allow_list(&traffic), "tls_interception", "on");
    json_auto_t *used = used_credentials(credentials, traffic.secrets);
    if (json_array_size(used) > 0)
        json_object_set(policy, "credentials", used);
    return json_pack("{so so}", "policy", policy, "left_out", keys_of(traffic.left_out));
}
