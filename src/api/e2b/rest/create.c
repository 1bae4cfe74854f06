/* Creating a sandbox. */
#include "api/e2b/rest/network.h"
#include "api/e2b/rest/snapshots.h"
#include "api/e2b/rest/view.h"
#include "base/text.h"
#include "control/e2b/history.h"
#include "control/e2b/sandbox.h"
#include "control/e2b/token.h"
#include "control/idle_policy.h"
#include "control/templates/template.h"
#include "control/volumes/volume.h"

#include <string.h>

#define IDEMPOTENCY_KEY_MAX 255

/* "templateID" names a template, or else a snapshot. */
static int read_origin(RestCall *call, SandboxSpec *spec, TemplateChoice *template,
                       Snapshot **snapshot, Error *error) {
    TRY(json_field_require(call->body, "templateID", error));
    TRY(json_field_string(call->body, "templateID", SANDBOX_NAME_MAX, &spec->template, error));
    int result = template_lookup(&call->caller, spec->template, template, error);
    TRY(rest_fall_back_to_snapshot(result, rest_find_snapshot, &call->caller, spec->template,
                                   snapshot, error));
    if (!*snapshot)
        return result;
    spec->snapshot = (*snapshot)->id.text;
    TEXT_COPY(template->name, json_get_string((*snapshot)->origin, "template_name"));
    return 0;
}

static int read_lifecycle(const json_t *body, SandboxSpec *spec, json_t **ret_policy,
                          Error *error) {
    bool pauses = false, keeps_memory = true, resumes = false;
    json_t *auto_resume = NULL;
    TRY(json_field_bool(body, "autoPause", &pauses, error));
    TRY(json_field_bool(body, "autoPauseMemory", &keeps_memory, error));
    TRY(json_field_object(body, "autoResume", &auto_resume, error));
    TRY(json_field_bool(auto_resume, "enabled", &resumes, error));
    if (pauses && !keeps_memory && resumes)
        return error_set(error, EINVAL, "autoResume needs the memory that autoPauseMemory drops");
    if (pauses)
        spec->at_end = keeps_memory ? SANDBOX_SUSPEND : SANDBOX_STOP;
    /* E2B's sandboxes go by their timeout, and never by the server's idle policy. */
    json_auto_t *none = json_object();
    if (!resumes)
        return idle_policy_read(none, ret_policy, error);
    *ret_policy = idle_policy_simple(0, IDLE_NONE);
    return 0;
}

static int read_mounts(const json_t *body, json_t *volumes, Error *error) {
    json_t *mounts = NULL, *mount;
    size_t index;
    TRY(json_field_array(body, "volumeMounts", VOLUME_MOUNTS_MAX, &mounts, error));
    json_array_foreach (mounts, index, mount) {
        json_t *volume = json_pack("{s:s, s:s}", "volume", json_get_string(mount, "name"), "path",
                                   json_get_string(mount, "path"));
        if (json_array_append_new(volumes, volume) < 0)
            return error_set(error, EINVAL, "each of volumeMounts needs a name and a path");
    }
    return 0;
}

static int read_environment(const json_t *body, const SandboxSpec *spec,
                            const TemplateChoice *template, json_t **ret, Error *error) {
    json_t *given = NULL;
    TRY(rest_field_strings(body, "envVars", &given, error));
    *ret = given ? json_copy(given) : json_object();
    return json_object_update_new(
        *ret, json_pack("{s:s, s:s, s:s}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID",
                        e2b_id_from_sandbox(spec->id).text, "E2B_TEMPLATE_ID", template->name));
}

static int admit(RestCall *call, Id *ret_id, Error *error) {
    /* Every sandbox is secure. The SDK itself starts the gateway that "mcp" configures, and reports
     * a template without one. */
    static const char *const honoured[] = {"templateID",
                                           "timeout",
                                           "cpuCount",
                                           "memoryMB",
                                           "metadata",
                                           "envVars",
                                           "network",
                                           "secure",
                                           "mcp",
                                           "autoPause",
                                           "autoPauseMemory",
                                           "autoResume",
                                           "volumeMounts",
                                           "allow_internet_access",
                                           NULL};
    TRY(rest_refuse_options(call->body, "", honoured, error));
    const char *key = exchange_header(call->exchange, "Idempotency-Key");
    if (key && (!key[0] || strlen(key) > IDEMPOTENCY_KEY_MAX))
        return error_set(error, EINVAL, "Idempotency-Key must have 1 to %d characters",
                         IDEMPOTENCY_KEY_MAX);

    Id id = id_new("sbx_");
    SandboxSpec spec = {.id = id.text};
    json_auto_t *environment = NULL, *network = NULL, *options = NULL, *idle_policy = NULL;
    json_auto_t *volumes = json_array();
    AUTO_TEMPLATE_CHOICE template = {0};
    AUTO_SNAPSHOT Snapshot *snapshot = NULL;
    TRY(read_origin(call, &spec, &template, &snapshot, error));
    TRY(rest_field_timeout(call->body, call->is_v2 ? REST_TIMEOUT_SECONDS : REST_TIMEOUT_SECONDS_V1,
                           &spec.lifetime_ms, error));
    TRY(read_lifecycle(call->body, &spec, &idle_policy, error));
    TRY(read_mounts(call->body, volumes, error));
    TRY(rest_field_shape(call->body, &spec.shape, error));
    TRY(rest_field_strings(call->body, "metadata", &spec.metadata, error));
    TRY(read_environment(call->body, &spec, &template, &environment, error));
    TRY(network_from_create(&call->caller, call->body, &network, &options, error));
    spec.idle_policy = idle_policy;
    spec.volumes = volumes;
    spec.environment = environment;
    spec.network = network;
    return e2b_sandbox_create(&call->caller, &spec, options, key, call->body, ret_id, error);
}

int rest_create(RestCall *call, Error *error) {
    Id id;
    TRY(admit(call, &id, error));
    if (!exchange_header(call->exchange, "Idempotency-Key"))
        rest_forbid_retry(call);
    AUTO_SANDBOX Sandbox *admitted = NULL, *ready = NULL;
    TRY(sandbox_get(&call->caller, id.text, &admitted, error));
    int result = sandbox_await_running(admitted, FOREVER, error);
    if (result == -EHOSTDOWN) {
        /* Its client never learns the id, and so could not remove it. */
        Handle handle;
        sandbox_delete(admitted, &handle, NULL);
        return error_set(error, EIO, "the sandbox did not start: %s", error->message);
    }
    TRY(result);
    TRY(sandbox_get(&call->caller, id.text, &ready, error));
    TRY(view_respond_detail(call, 201, ready, error));
    if (admitted->state == SANDBOX_CREATING)
        e2b_log(ready, "Sandbox created from the template %s", ready->template);
    return 0;
}
