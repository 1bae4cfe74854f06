#include "api/native/sandbox_request.h"

#include "api/native/failure.h"
#include "base/text.h"

#include <string.h>

#define TEMPLATE_REFERENCE_MAX 512

static json_t *given(const json_t *body, const char *key) {
    json_t *value = json_object_get(body, key);
    return json_is_null(value) ? NULL : value;
}

static bool asks_for_something(const json_t *body, const char *key) {
    const json_t *value = given(body, key);
    bool is_container = json_is_object(value) || json_is_array(value);
    return value && (!is_container || json_object_size(value) + json_array_size(value) > 0);
}

static int refuse_unsupported(const json_t *body, Error *error) {
    static const char never_idle[] = "sandboxes are not suspended when idle; set \"lifetime\"";
    static const struct {
        const char *field, *why;
    } unsupported[] = {
        {"idle_timeout", never_idle},
        {"idle_action", never_idle},
        {"auto_lifecycle", never_idle},
        {"volume_mounts", "there are no volumes"},
    };
    for (size_t i = 0; i < COUNT(unsupported); i++)
        if (asks_for_something(body, unsupported[i].field))
            return refuse_field(unsupported[i].field, unsupported[i].why, error);
    return 0;
}

static int check_runtime(const json_t *body, Error *error) {
    const char *runtime = "fc";
    TRY(json_field_string(body, "runtime", 64, &runtime, error));
    if (text_equal(runtime, "fc") || text_equal(runtime, "firecracker"))
        return 0;
    return error_field(error, EINVAL, "runtime",
                       "runtime \"%s\" is not available: use \"firecracker\" or leave it out",
                       runtime);
}

static int read_size(const json_t *resources, const char *key, int minimum, int maximum, int *ret,
                     Error *error) {
    int64_t size = 0;
    TRY(json_field_within(
        "resources", json_field_integer(resources, key, minimum, maximum, &size, error), error));
    *ret = (int)size;
    return 0;
}

static int read_shape(const json_t *body, Shape *shape, Error *error) {
    json_t *resources = NULL;
    TRY(json_field_object(body, "resources", &resources, error));
    TRY(read_size(resources, "vcpu", 1, SHAPE_VCPU_MAX, &shape->vcpu, error));
    TRY(read_size(resources, "memory_mib", SHAPE_MEMORY_MIB_MIN, SHAPE_MEMORY_MIB_MAX,
                  &shape->memory_mib, error));
    return read_size(resources, "disk_mib", 1, SHAPE_DISK_MIB_MAX, &shape->disk_mib, error);
}

static json_t *network_json(const Call *call) {
    const char *header = exchange_header(call->exchange, "X-Space-Egress-Profiles");
    json_auto_t *network =
        json_pack("{s:O*, s:O*, s:o*}", "policy", given(call->body, "network_policy"), "scope",
                  given(call->body, "scope"), "profiles",
                  header ? json_lossy_string(header, strlen(header)) : NULL);
    return json_object_size(network) > 0 ? TAKE(network) : NULL;
}

int create_request_read(const Call *call, SandboxSpec *spec, Error *error) {
    const json_t *body = call->body;
    TRY(json_field_require(body, "template", error));
    TRY(json_field_string(body, "template", TEMPLATE_REFERENCE_MAX, &spec->template, error));
    TRY(check_runtime(body, error));
    TRY(json_field_string(body, "name", SANDBOX_NAME_MAX, &spec->name, error));
    TRY(json_field_object(body, "env", &spec->environment, error));
    TRY(json_field_object(body, "metadata", &spec->metadata, error));
    TRY(read_shape(body, &spec->shape, error));
    TRY(json_field_duration(body, "lifetime", &spec->lifetime_ms, error));
    TRY(json_field_bool(body, "lease", &spec->leased, error));
    TRY(refuse_unsupported(body, error));
    spec->network = network_json(call);
    return 0;
}

/* {"mode": "set", "policy": {...}}, or {"mode": "inherit_template_default"}, which gives NULL. */
static int read_policy_change(const json_t *change, json_t **ret, Error *error) {
    const char *mode = NULL;
    TRY(json_field_require(change, "mode", error));
    TRY(json_field_string(change, "mode", 64, &mode, error));
    if (text_equal(mode, "inherit_template_default"))
        return 0;
    if (!text_equal(mode, "set"))
        return error_field(error, EDOM, "mode", "mode must be set or inherit_template_default");
    TRY(json_field_require(change, "policy", error));
    return json_field_object(change, "policy", ret, error);
}

/* Returns 1 if the body has the change. */
static int read_change(const json_t *body, const char *key, json_t **ret, Error *error) {
    json_t *change = NULL;
    TRY(json_field_object(body, key, &change, error));
    if (change)
        TRY(json_field_within(key, read_policy_change(change, ret, error), error));
    return change != NULL;
}

int update_request_read(const json_t *body, SandboxUpdate *update, Error *error) {
    TRY(json_field_object(body, "metadata", &update->metadata, error));
    TRY(json_field_duration(body, "lifetime", &update->lifetime_ms, error));
    if (asks_for_something(body, "resources"))
        return refuse_field("resources", "a sandbox keeps the size that it was created with",
                            error);
    json_t *idle_policy = NULL;
    TRY(read_change(body, "auto_lifecycle", &idle_policy, error));
    json_auto_t *unwrapped = json_pack("{s:O?}", "auto_lifecycle", idle_policy);
    TRY(refuse_unsupported(unwrapped, error));
    int found = read_change(body, "network_policy", &update->policy, error);
    update->changes_policy = found > 0;
    return found;
}
