#include "policy/plan.h"

#include "policy/document.h"

#include <string.h>

#define PRIVATE_RANGES_MAX 256

int plan_private_ranges(const char *text, json_t **ret, Error *error) {
    static const char separators[] = ", \t\r\n";
    json_auto_t *ranges = json_array();
    for (const char *at = text ? text : ""; *(at += strspn(at, separators));) {
        size_t length = strcspn(at, separators);
        AddressRange range;
        if (!address_range_parse(at, length, &range))
            return error_set(error, EINVAL, "\"%.*s\" is not an address or a CIDR", (int)length,
                             at);
        if (json_array_size(ranges) == PRIVATE_RANGES_MAX)
            return error_set(error, EINVAL, "more than %d ranges", PRIVATE_RANGES_MAX);
        json_array_append_new(ranges, json_stringn(at, length));
        at += length;
    }
    *ret = TAKE(ranges);
    return 0;
}

/* Credentials travel as bindings, so that a plan holds each only once. */
static json_t *rules_of(const json_t *document) {
    json_t *copy = json_copy((json_t *)document);
    json_object_del(copy, "credentials");
    json_object_del(copy, "network_credential_rules");
    return copy;
}

json_t *plan_new(const json_t *private_ranges, const json_t *document) {
    json_t *sandbox =
        document ? rules_of(document) : json_pack("{s{} ss}", "egress", "tls_interception", "on");
    return json_pack("{si sO s[] so s{} s[]}", "version", PLAN_VERSION, "private", private_ranges,
                     "limits", "sandbox", sandbox, "profiles", "bindings");
}

void plan_add_limit(json_t *plan, const char *name, const json_t *document) {
    json_array_append_new(json_object_get(plan, "limits"),
                          json_pack("{ss so}", "name", name, "document", rules_of(document)));
}

void plan_add_profile(json_t *plan, const char *name, const json_t *document) {
    json_object_set(json_object_get(plan, "profiles"), name, (json_t *)document);
}

void plan_add_bindings(json_t *plan, const char *scope, const json_t *document) {
    json_auto_t *credentials = document_credentials(document);
    for (size_t i = 0; i < json_array_size(credentials); i++)
        json_array_insert_new(json_object_get(plan, "bindings"), i,
                              json_pack("{so ss sO}", "id", json_sprintf("%s[%zu]", scope, i),
                                        "scope", scope, "credential",
                                        json_array_get(credentials, i)));
}

int plan_for_document(const json_t *document, const char *private_ranges, json_t **ret,
                      Error *error) {
    json_auto_t *ranges = NULL;
    TRY(plan_private_ranges(private_ranges, &ranges, error));
    TRY(document_check(document, DOCUMENT_SANDBOX, error));
    *ret = plan_new(ranges, document);
    plan_add_bindings(*ret, "sandbox", document);
    return 0;
}
