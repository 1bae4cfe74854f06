#include "api/e2b/rest/network.h"

#include "api/e2b/envd/address.h"
#include "api/e2b/rest/secrets.h"
#include "base/text.h"
#include "control/e2b_history.h"
#include "control/e2b_sandbox.h"
#include "http/url.h"

#include <string.h>

#define DESTINATIONS_MAX 1000
#define TRANSFORMS_MAX 64
#define HOST_MASK_MAX 255

typedef struct Translation {
    const Caller *caller;
    json_t *rules, *credentials, *secrets; /* of the policy */
    json_t *shown;                         /* the "network" of the sandbox's details */
} Translation;

static void translation_done(Translation *translation) {
    json_decref(translation->rules);
    json_decref(translation->credentials);
    json_decref(translation->secrets);
}

static void add_rule(Translation *translation, const char *action, const char *host) {
    /* E2B's way to say "everything", which must cover names and IPv6 too. */
    if (text_equal(host, "0.0.0.0/0"))
        host = "*";
    json_array_append_new(translation->rules,
                          json_pack("{s:s, s:s}", "action", action, "host", host));
}

static int add_destinations(Translation *translation, const json_t *network, const char *key,
                            const char *action, Error *error) {
    json_t *list = NULL;
    TRY(json_field_array(network, key, DESTINATIONS_MAX, &list, error));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *host = json_string_value(json_array_get(list, i));
        if (!host)
            return error_set(error, EINVAL, "%s[%zu] must be a string", key, i);
        add_rule(translation, action, host);
    }
    if (list)
        json_object_set(translation->shown, key, list);
    return 0;
}

/* "Bearer ${e2b.secrets.NAME}" becomes "Bearer ${NAME}". */
static int translate_template(const Caller *caller, const char *value, char **ret, Error *error) {
    AUTO_FREE char *template = xstrdup("");
    for (const char *start; (start = strstr(value, "${"));) {
        const char *name = text_after(start, SECRET_PLACEHOLDER_START);
        const char *end = name ? strchr(name, '}') : NULL;
        if (!end)
            return error_set(error, ENOSYS,
                             "Airlock supports no placeholder but " SECRET_PLACEHOLDER_START
                             "NAME}");
        AUTO_FREE char *given = xstrndup(name, (size_t)(end - name));
        AUTO_FREE char *stored = secret_stored_name(caller, given);
        AUTO_FREE char *before = TAKE(template);
        template = xasprintf("%s%.*s${%s}", before, (int)(start - value), value, stored);
        value = end + 1;
    }
    *ret = xasprintf("%s%s", template, value);
    return 0;
}

/* Returns whether the value may be shown again. A literal one is kept as a secret. */
static int add_header(Translation *translation, const char *domain, const char *header,
                      const char *value, Error *error) {
    if (json_array_size(translation->credentials) == TRANSFORMS_MAX || strlen(value) > 8 * KIB)
        return error_set(error, EINVAL, "rules may set %d headers, of 8 KiB each", TRANSFORMS_MAX);
    json_t *binding =
        json_pack("{s:s, s:s, s:s}", "host", domain, "type", "header", "header", header);
    json_array_append_new(translation->credentials, binding);
    AUTO_FREE char *text = NULL;
    if (strstr(value, "${e2b.")) {
        TRY(translate_template(translation->caller, value, &text, error));
        json_object_set_new(binding, "template", json_string(text));
        return true;
    }
    text = xasprintf("e2b-%zu", json_object_size(translation->secrets));
    json_object_set_new(translation->secrets, text, json_string(value));
    json_object_update_new(binding, json_pack("{s:s, s:b}", "secret", text, "mask", false));
    return false;
}

static int add_transform(Translation *translation, const char *domain, json_t *rule, json_t *shown,
                         Error *error) {
    json_t *transform = NULL, *headers = NULL;
    if (!json_is_object(rule))
        return error_set(error, EINVAL, "each rule for %s must be an object", domain);
    TRY(rest_refuse_options(rule, "rules.", (const char *[]){"transform", NULL}, error));
    TRY(json_field_object(rule, "transform", &transform, error));
    TRY(rest_refuse_options(transform, "rules.transform.", (const char *[]){"headers", NULL},
                            error));
    TRY(rest_field_strings(transform, "headers", &headers, error));
    json_t *visible = json_object();
    json_array_append_new(shown, json_pack("{s:{s:o}}", "transform", "headers", visible));
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value) {
        int is_visible = add_header(translation, domain, name, json_string_value(value), error);
        TRY(is_visible);
        if (is_visible)
            json_object_set(visible, name, value);
    }
    return 0;
}

static int add_transforms(Translation *translation, const json_t *network, Error *error) {
    json_t *domains = NULL;
    TRY(json_field_object(network, "rules", &domains, error));
    if (json_object_size(domains) == 0)
        return 0;
    json_t *shown = json_object();
    json_object_set_new(translation->shown, "rules", shown);
    const char *domain;
    json_t *rules;
    json_object_foreach (domains, domain, rules) {
        if (!json_is_array(rules))
            return error_set(error, EINVAL, "the rules for %s must be an array", domain);
        json_t *shown_rules = json_array();
        json_object_set_new(shown, domain, shown_rules);
        for (size_t i = 0; i < json_array_size(rules); i++)
            TRY(add_transform(translation, domain, json_array_get(rules, i), shown_rules, error));
    }
    return 0;
}

/* Replaces the egress fields of `options` with those of `network` and `body`. */
static int translate_egress(const Caller *caller, const json_t *body, const json_t *network,
                            json_t *options, json_t **ret, Error *error) {
    CLEANUP(translation_done)
    Translation translation = {caller, json_array(), json_array(), json_object(),
                               json_object_get(options, "network")};
    json_object_del(translation.shown, "allowOut");
    json_object_del(translation.shown, "denyOut");
    json_object_del(translation.shown, "rules");
    json_object_del(options, "allowInternetAccess");

    bool has_internet = true;
    int given = json_field_bool(body, "allow_internet_access", &has_internet, error);
    TRY(given);
    if (given)
        json_object_set_new(options, "allowInternetAccess", json_boolean(has_internet));
    TRY(add_destinations(&translation, network, "allowOut", "allow", error));
    TRY(add_destinations(&translation, network, "denyOut", "deny", error));
    if (!has_internet)
        add_rule(&translation, "deny", "*");
    TRY(add_transforms(&translation, network, error));
    *ret = json_pack("{s:{s:{s:s, s:O}, s:O}, s:O}", "policy", "egress", "default_action", "allow",
                     "rules", translation.rules, "credentials", translation.credentials, "secrets",
                     translation.secrets);
    return 0;
}

static int read_ingress(const json_t *network, json_t **ret_shown, Error *error) {
    bool is_public = true, exposes_loopback = true;
    const char *mask = NULL;
    TRY(json_field_bool(network, "allowPublicTraffic", &is_public, error));
    TRY(json_field_bool(network, "exposeLocalhostPorts", &exposes_loopback, error));
    if (!exposes_loopback)
        return error_set(error, ENOSYS,
                         "Airlock does not support turning network.exposeLocalhostPorts off");
    TRY(json_field_string(network, "maskRequestHost", HOST_MASK_MAX, &mask, error));
    if (mask) {
        AUTO_FREE char *example = guest_address_mask(mask, 80);
        Authority authority;
        if (!authority_parse(example, &authority))
            return error_set(error, EINVAL, "network.maskRequestHost must be HOST or HOST:PORT");
    }
    *ret_shown = json_pack("{s:b, s:s*}", "allowPublicTraffic", is_public, "maskRequestHost", mask);
    return 0;
}

int network_from_create(const Caller *caller, json_t *body, json_t **ret_network,
                        json_t **ret_options, Error *error) {
    static const char *const honoured[] = {
        "allowOut",        "denyOut", "rules", "allowPublicTraffic", "exposeLocalhostPorts",
        "maskRequestHost", NULL};
    json_t *network = NULL, *shown = NULL;
    TRY(json_field_object(body, "network", &network, error));
    TRY(rest_refuse_options(network, "network.", honoured, error));
    TRY(read_ingress(network, &shown, error));
    json_auto_t *options = json_pack("{s:o}", "network", shown);
    TRY(translate_egress(caller, body, network, options, ret_network, error));
    *ret_options = TAKE(options);
    return 0;
}

int rest_update_network(RestCall *call, Error *error) {
    static const char *const honoured[] = {"allowOut", "denyOut", "rules", "allow_internet_access",
                                           NULL};
    TRY(rest_refuse_options(call->body, "", honoured, error));
    json_auto_t *options = NULL, *network = NULL;
    TRY(e2b_sandbox_options(call->sandbox, &options, error));
    TRY(translate_egress(&call->caller, call->body, call->body, options, &network, error));
    TRY(e2b_sandbox_set_network(call->sandbox, options, network, error));
    e2b_log(call->sandbox, "Network rules replaced");
    return rest_respond(call, 204, NULL);
}
