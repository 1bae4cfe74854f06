#include "base/text.h"
#include "policy/compiled.h"
#include "policy/plan.h"

#include <stdlib.h>
#include <string.h>

static int read_private_ranges(Policy *policy, Error *error) {
    const json_t *ranges = json_object_get(policy->plan, "private");
    policy->private_count = json_array_size(ranges);
    policy->private_ranges = xcalloc(policy->private_count + 1, sizeof(AddressRange));
    for (size_t i = 0; i < policy->private_count; i++) {
        const char *text = json_string_value(json_array_get(ranges, i));
        if (!text || !address_range_parse(text, strlen(text), &policy->private_ranges[i]))
            return error_set(error, EINVAL, "the plan has a bad private range");
    }
    return 0;
}

static int read_layers(Policy *policy, Error *error) {
    const json_t *limits = json_object_get(policy->plan, "limits");
    policy->layer_count = json_array_size(limits) + 1;
    policy->layers = xcalloc(policy->layer_count, sizeof(Layer));
    for (size_t i = 0; i < json_array_size(limits); i++) {
        const json_t *limit = json_array_get(limits, i);
        Layer *layer = &policy->layers[i];
        layer->name = json_get_string(limit, "name");
        if (!layer->name)
            return error_set(error, EINVAL, "the plan has a limit with no name");
        TRY(layer_parse(json_object_get(limit, "document"), DOCUMENT_CEILING, layer, error));
    }
    Layer *own = &policy->layers[policy->layer_count - 1];
    own->name = "sandbox";
    TRY(layer_parse(json_object_get(policy->plan, "sandbox"), DOCUMENT_SANDBOX, own, error));
    const char *name = NULL;
    json_t *profile = NULL;
    json_object_foreach (json_object_get(policy->plan, "profiles"), name, profile) {
        TRY(layer_add_profile(own, name, profile, error));
    }
    return 0;
}

static int read_bindings(Policy *policy, Error *error) {
    const json_t *bindings = json_object_get(policy->plan, "bindings");
    policy->binding_count = json_array_size(bindings);
    policy->bindings = xcalloc(policy->binding_count + 1, sizeof(BoundCredential));
    for (size_t i = 0; i < policy->binding_count; i++) {
        const json_t *item = json_array_get(bindings, i);
        Credential *credential = &policy->bindings[i].credential;
        TRY(credential_parse(json_object_get(item, "credential"), credential, error));
        if (!json_get_string(item, "id"))
            return error_set(error, EINVAL, "the plan has a binding with no id");
        policy->bindings[i].binding = (Binding){
            .id = json_get_string(item, "id"),
            .name = json_string_value(json_array_get(credential->secrets, 0)),
            .kind = credential->kind,
            .field = credential->field,
        };
    }
    return 0;
}

int policy_from_plan(const json_t *plan, Policy **ret, Error *error) {
    if (json_get_integer(plan, "version") != PLAN_VERSION)
        return error_set(error, EINVAL, "the plan is not of version %d", PLAN_VERSION);
    AUTO_POLICY Policy *policy = policy_ref(NEW(Policy));
    policy->plan = json_deep_copy(plan);
    TRY(read_private_ranges(policy, error));
    TRY(read_layers(policy, error));
    TRY(read_bindings(policy, error));
    *ret = TAKE(policy);
    return 0;
}

Policy *policy_ref(Policy *policy) {
    if (policy)
        policy->references++;
    return policy;
}

void policy_unref(Policy *policy) {
    if (!policy || --policy->references > 0)
        return;
    for (size_t i = 0; i < policy->layer_count; i++)
        layer_done(&policy->layers[i]);
    for (size_t i = 0; i < policy->binding_count; i++)
        credential_done(&policy->bindings[i].credential);
    free(policy->private_ranges);
    free(policy->layers);
    free(policy->bindings);
    json_decref(policy->plan);
    free(policy);
}

const Binding *policy_find_binding(const Policy *policy, const char *id) {
    for (size_t i = 0; policy && i < policy->binding_count; i++)
        if (text_equal(policy->bindings[i].binding.id, id))
            return &policy->bindings[i].binding;
    return NULL;
}
