#include "cli/sandbox_options.h"

#include "cli/policy_flags.h"
#include "image/shape.h"

const Option sandbox_options[] = {
    {"template", "NAME", "What it starts from (default: default)", 0},
    {"name", "NAME", "A label for lists", 0},
    {"env", "NAME=VALUE", "Set a variable; repeatable", 'e'},
    {"metadata", "NAME=VALUE", "Attach metadata; repeatable", 0},
    {"vcpu", "N", "Virtual CPUs", 0},
    {"memory", "MIB", "Memory in MiB", 0},
    {"disk", "MIB", "Writable disk in MiB", 0},
    {"lifetime", "DURATION", "Delete it this long after it is ready, such as 10m", 0},
    POLICY_OPTIONS,
    {"scope", "SCOPE", "Look its secrets up in this scope first", 0},
    {0},
};

static int read_resources(const Invocation *invocation, json_t *resources, Error *error) {
    static const struct {
        const char *option, *field;
        int64_t minimum, maximum;
    } sizes[] = {
        {"vcpu", "vcpu", 1, SHAPE_VCPU_MAX},
        {"memory", "memory_mib", SHAPE_MEMORY_MIB_MIN, SHAPE_MEMORY_MIB_MAX},
        {"disk", "disk_mib", 1, SHAPE_DISK_MIB_MAX},
    };
    for (size_t i = 0; i < COUNT(sizes); i++) {
        int64_t size = 0;
        TRY(option_integer(invocation, sizes[i].option, sizes[i].minimum, sizes[i].maximum, &size,
                           error));
        if (size)
            json_object_set_new(resources, sizes[i].field, json_integer(size));
    }
    return 0;
}

int sandbox_options_read(const Invocation *invocation, json_t **ret, Error *error) {
    json_auto_t *resources = json_object();
    json_auto_t *environment = NULL;
    json_auto_t *metadata = NULL;
    json_auto_t *policy = NULL;
    int64_t lifetime_ms;
    TRY(read_resources(invocation, resources, error));
    TRY(option_pairs(invocation, "env", &environment, error));
    TRY(option_pairs(invocation, "metadata", &metadata, error));
    TRY(option_duration(invocation, "lifetime", &lifetime_ms, error));
    TRY(policy_from_flags(invocation, &policy, error));
    const char *template = option_text(invocation, "template");
    *ret = json_pack("{s:s, s:s?, s:s?, s:s?, s:O, s:O, s:O, s:O?}", "template",
                     template ? template : "default", "name", option_text(invocation, "name"),
                     "lifetime", option_text(invocation, "lifetime"), "scope",
                     option_text(invocation, "scope"), "resources", resources, "env", environment,
                     "metadata", metadata, "network_policy", policy);
    return *ret ? 0 : usage_error(error, "options must be valid UTF-8");
}
