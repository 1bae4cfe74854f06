#include "policy/document.h"

#include "base/text.h"
#include "policy/credential.h"
#include "policy/fields.h"

#include <string.h>

bool profile_name_is_valid(const char *name) {
    return is_word(name, "-", 63) && !strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
}

static int check_profile_name(const json_t *item, UNUSED size_t index, UNUSED void *context,
                              Error *error) {
    if (!profile_name_is_valid(json_string_value(item)))
        return error_set(error, EINVAL, "must name a profile, in a-z, 0-9 and -");
    return 0;
}

static int add_credential(const json_t *entry, UNUSED size_t index, void *list, Error *error) {
    AUTO_CREDENTIAL credential = {0};
    TRY(credential_parse(entry, &credential, error));
    if (json_array_size(list) == DOCUMENT_CREDENTIALS_MAX)
        return error_set(error, EINVAL, "a policy has at most %d credentials",
                         DOCUMENT_CREDENTIALS_MAX);
    return json_array_append(list, (json_t *)entry);
}

/* Puts SPACE's name for a field in place of ours. */
static int rename_field(int code, const char *ours, const char *theirs, Error *error) {
    if (code >= 0 || !error || !text_after(error->field, ours))
        return code;
    const char *rest = text_after(error->message, error->field);
    return error_field(error, -code, theirs, "%s%s", theirs, rest ? rest : " is invalid");
}

typedef struct SpaceRule {
    json_t *list;
    json_t *conditions; /* what each of the rule's headers shares */
} SpaceRule;

static int add_space_header(const json_t *item, size_t index, void *context, Error *error) {
    static const char *const keys[] = {"header_name", "credential_reference_id", NULL};
    const SpaceRule *rule = context;
    TRY(fields_check(item, keys, NULL, error));
    json_auto_t *entry = json_copy(rule->conditions);
    json_object_set_new(entry, "type", json_string("header"));
    json_object_set(entry, "header", json_object_get(item, "header_name"));
    json_object_set(entry, "secret", json_object_get(item, "credential_reference_id"));
    int result = add_credential(entry, index, rule->list, error);
    result = rename_field(result, "header", "header_name", error);
    return rename_field(result, "secret", "credential_reference_id", error);
}

static int read_space_destination(const json_t *destination, json_t *conditions, Error *error) {
    static const char *const keys[] = {"exact_host", "port", "path_prefix", NULL};
    int64_t port = 443;
    const char *prefix = "/";
    const char *host = NULL;
    TRY(fields_check(destination, keys, NULL, error));
    TRY(json_field_require(destination, "exact_host", error));
    TRY(json_field_string(destination, "exact_host", 300, &host, error));
    TRY(json_field_integer(destination, "port", 1, UINT16_MAX, &port, error));
    TRY(json_field_string(destination, "path_prefix", SIZE_MAX, &prefix, error));
    if (strpbrk(prefix, "*%"))
        return error_field(error, EINVAL, "path_prefix", "path_prefix cannot hold * or %%");
    json_object_update_new(conditions,
                           json_pack("{ss sI ss ss}", "domain", host, "port", (json_int_t)port,
                                     "paths", prefix, "percent_encoding", "refuse"));
    CLEANUP(rule_done) Rule rule = {0};
    int result = rule_parse(conditions, NULL, &rule, error);
    result = rename_field(result, "domain", "exact_host", error);
    return rename_field(result, "paths", "path_prefix", error);
}

static int add_space_rule(const json_t *item, UNUSED size_t index, void *list, Error *error) {
    static const char *const keys[] = {"rule_id", "destination", "credential_header_bindings",
                                       "supported_http_methods", NULL};
    TRY(fields_check(item, keys, NULL, error));
    for (size_t i = 0; keys[i]; i++)
        TRY(json_field_require(item, keys[i], error));
    const char *id = NULL;
    TRY(json_field_string(item, "rule_id", 256, &id, error));
    json_auto_t *conditions = json_object();
    const json_t *destination = json_object_get(item, "destination");
    TRY(json_field_within("destination", read_space_destination(destination, conditions, error),
                          error));
    json_object_set(conditions, "methods", json_object_get(item, "supported_http_methods"));
    CLEANUP(rule_done) Rule rule = {0};
    TRY(rename_field(rule_parse(conditions, NULL, &rule, error), "methods",
                     "supported_http_methods", error));
    return field_each(item, "credential_header_bindings", DOCUMENT_CREDENTIALS_MAX,
                      add_space_header, &(SpaceRule){list, conditions}, error);
}

static int collect_credentials(const json_t *document, json_t *list, Error *error) {
    TRY(field_each(document, "credentials", DOCUMENT_CREDENTIALS_MAX, add_credential, list, error));
    return field_each(document, "network_credential_rules", DOCUMENT_CREDENTIALS_MAX,
                      add_space_rule, list, error);
}

json_t *document_credentials(const json_t *document) {
    json_t *list = json_array();
    collect_credentials(document, list, NULL);
    return list;
}

int document_check(const json_t *document, DocumentKind kind, Error *error) {
    if (json_dumpb(document, NULL, 0, JSON_COMPACT) > DOCUMENT_SIZE_MAX)
        return error_set(error, EINVAL, "a policy is at most %zu KiB of JSON",
                         DOCUMENT_SIZE_MAX / KIB);
    CLEANUP(layer_done) Layer layer = {0};
    TRY(layer_parse(document, kind, &layer, error));
    json_t *list = NULL;
    TRY(json_field_array(document, "profiles", DOCUMENT_PROFILES_MAX, &list, error));
    TRY(field_each(document, "profiles", DOCUMENT_PROFILES_MAX, check_profile_name, NULL, error));
    list = NULL;
    TRY(json_field_array(document, "network_credential_rules", DOCUMENT_CREDENTIALS_MAX, &list,
                         error));
    if (json_array_size(list) > 0 && !layer.intercepts)
        return error_field(error, EINVAL, "network_credential_rules",
                           "network_credential_rules needs tls_interception to be on");
    json_auto_t *credentials = json_array();
    return collect_credentials(document, credentials, error);
}
