/* Creating a sandbox, and the calls that concern its lifetime. */
#include "api/e2b/rest/network.h"
#include "api/e2b/rest/view.h"
#include "control/e2b_history.h"
#include "control/e2b_sandbox.h"
#include "control/e2b_token.h"
#include "control/template.h"

#include <string.h>

#define TIMEOUT_SECONDS_V1 15
#define TIMEOUT_SECONDS 300
#define REFRESH_SECONDS_MAX 3600
#define IDEMPOTENCY_KEY_MAX 255
#define KILL_WAIT_MS 10000

/* To control, a lifetime of zero is an endless one. */
static int64_t lifetime_ms(int64_t seconds) {
    return seconds > 0 ? seconds * 1000 : 1;
}

static int read_timeout(const json_t *body, int64_t *seconds, Error *error) {
    return json_field_integer(body, "timeout", 0, REST_TIMEOUT_SECONDS_MAX, seconds, error);
}

static int read_shape(const json_t *body, Shape *shape, Error *error) {
    int64_t vcpu = shape->vcpu, memory = shape->memory_mib;
    TRY(json_field_integer(body, "cpuCount", 1, SHAPE_VCPU_MAX, &vcpu, error));
    TRY(json_field_integer(body, "memoryMB", SHAPE_MEMORY_MIB_MIN, SHAPE_MEMORY_MIB_MAX, &memory,
                           error));
    shape->vcpu = (int)vcpu;
    shape->memory_mib = (int)memory;
    return 0;
}

static int read_environment(const json_t *body, const SandboxSpec *spec, json_t **ret,
                            Error *error) {
    const Template *template = NULL;
    TRY(template_resolve(spec->template, &template, error));
    json_t *given = NULL;
    TRY(rest_field_strings(body, "envVars", &given, error));
    *ret = given ? json_copy(given) : json_object();
    return json_object_update_new(
        *ret, json_pack("{s:s, s:s, s:s}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID",
                        e2b_id_from_sandbox(spec->id).text, "E2B_TEMPLATE_ID", template->name));
}

static int admit(RestCall *call, Id *ret_id, Error *error) {
    /* Every sandbox is secure. The SDK itself starts the gateway that "mcp" configures, and reports
     * a template without one. "autoPauseMemory" only qualifies "autoPause", which is refused. */
    static const char *const honoured[] = {"templateID",
                                           "timeout",
                                           "cpuCount",
                                           "memoryMB",
                                           "metadata",
                                           "envVars",
                                           "network",
                                           "secure",
                                           "mcp",
                                           "autoPauseMemory",
                                           "allow_internet_access",
                                           NULL};
    TRY(rest_refuse_options(call->body, "", honoured, error));
    const char *key = exchange_header(call->exchange, "Idempotency-Key");
    if (key && (!key[0] || strlen(key) > IDEMPOTENCY_KEY_MAX))
        return error_set(error, EINVAL, "Idempotency-Key must have 1 to %d characters",
                         IDEMPOTENCY_KEY_MAX);

    Id id = id_new("sbx_");
    SandboxSpec spec = {.id = id.text};
    int64_t seconds = call->is_v2 ? TIMEOUT_SECONDS : TIMEOUT_SECONDS_V1;
    json_auto_t *environment = NULL, *network = NULL, *options = NULL;
    TRY(json_field_require(call->body, "templateID", error));
    TRY(json_field_string(call->body, "templateID", SANDBOX_NAME_MAX, &spec.template, error));
    TRY(read_timeout(call->body, &seconds, error));
    TRY(read_shape(call->body, &spec.shape, error));
    TRY(rest_field_strings(call->body, "metadata", &spec.metadata, error));
    TRY(read_environment(call->body, &spec, &environment, error));
    TRY(network_from_create(&call->caller, call->body, &network, &options, error));
    spec.lifetime_ms = lifetime_ms(seconds);
    spec.environment = environment;
    spec.network = network;
    return e2b_sandbox_create(&call->caller, &spec, options, key, call->body, ret_id, error);
}

int rest_create(RestCall *call, Error *error) {
    Id id;
    TRY(admit(call, &id, error));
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

int rest_get(RestCall *call, Error *error) {
    return view_respond_detail(call, 200, call->sandbox, error);
}

static int set_lifetime(const Sandbox *sandbox, int64_t seconds, Error *error) {
    int64_t expires_at = 0;
    TRY(sandbox_set_lifetime(sandbox, lifetime_ms(seconds), &expires_at, error));
    e2b_log(sandbox, "Sandbox will end at %s", timestamp_format(expires_at).text);
    return 0;
}

static int extend_lifetime(const Sandbox *sandbox, int64_t seconds, Error *error) {
    if (!sandbox->expires_at || sandbox->expires_at >= clock_unix_ms() + seconds * 1000)
        return 0;
    return set_lifetime(sandbox, seconds, error);
}

int rest_connect(RestCall *call, Error *error) {
    /* These say how a paused sandbox resumes. One that runs is not restarted, by E2B either. */
    static const char *const honoured[] = {"timeout", "memory", "cpuCount", "memoryMB", NULL};
    TRY(rest_refuse_options(call->body, "", honoured, error));
    Shape shape = call->sandbox->shape;
    TRY(read_shape(call->body, &shape, error));
    if (memcmp(&shape, &call->sandbox->shape, sizeof shape) != 0)
        return error_set(error, ENOSYS, "Airlock does not support resizing a sandbox");
    int64_t seconds = TIMEOUT_SECONDS;
    TRY(read_timeout(call->body, &seconds, error));
    TRY(extend_lifetime(call->sandbox, seconds, error));
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    TRY(rest_find_sandbox(&call->caller, call->parameter, &sandbox, error));
    return view_respond_detail(call, 200, sandbox, error);
}

int rest_set_timeout(RestCall *call, Error *error) {
    int64_t seconds = 0;
    TRY(json_field_require(call->body, "timeout", error));
    TRY(read_timeout(call->body, &seconds, error));
    TRY(set_lifetime(call->sandbox, seconds, error));
    return rest_respond(call, 204, NULL);
}

int rest_refresh(RestCall *call, Error *error) {
    int64_t seconds = TIMEOUT_SECONDS_V1;
    TRY(json_field_integer(call->body, "duration", 0, REFRESH_SECONDS_MAX, &seconds, error));
    TRY(extend_lifetime(call->sandbox, seconds, error));
    return rest_respond(call, 204, NULL);
}

/* Waits for the guest to go, so that its memory is free for the client's next create. */
int rest_kill(RestCall *call, Error *error) {
    Handle handle;
    Operation operation;
    TRY(sandbox_delete(call->sandbox, &handle, error));
    TRY(operation_wait(&call->caller, handle.operation_id.text, deadline_in(KILL_WAIT_MS),
                       &operation, error));
    if (operation.state == OPERATION_FAILED)
        return error_copy(error, &operation.error);
    return rest_respond(call, 204, NULL);
}
