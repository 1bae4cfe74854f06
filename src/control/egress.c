/* Answers gateways, any of which a guest may have taken over. */
#include "control/egress.h"

#include "control/egress_credential.h"
#include "control/egress_keys.h"
#include "control/egress_log.h"
#include "control/egress_refresh.h"
#include "secrets/wipe.h"
#include "wire/egress.h"

#include <stdlib.h>
#include <string.h>

#define PUBLIC_KEY_MAX 1024
#define REQUEST_INTERVAL_MS 20
#define REQUEST_BURST 1000
#define PACES_SWEPT_AT 1024

/* Sandbox id -> when its allowance of certificates and credentials will be whole again. */
static json_t *paces;

int egress_init(const char *data_dir, Error *error) {
    paces = json_object();
    TRY(egress_plan_init(error));
    TRY(egress_credential_init(error));
    TRY(egress_keys_load(data_dir, error));
    TRY(egress_log_start(error));
    egress_refresh_start();
    return 0;
}

void egress_done(void) {
    egress_refresh_stop();
    egress_log_stop();
    egress_credential_done();
    egress_keys_forget();
    egress_plan_done();
    json_decref(TAKE(paces));
}

static int check_pace(const Standing *standing, Error *error) {
    int64_t now = clock_monotonic_ms();
    if (json_object_size(paces) >= PACES_SWEPT_AT) {
        const char *id = NULL;
        json_t *whole_at = NULL;
        void *next = NULL;
        json_object_foreach_safe (paces, next, id, whole_at) {
            if (json_integer_value(whole_at) <= now)
                json_object_del(paces, id);
        }
    }
    int64_t owed = json_get_integer(paces, standing->sandbox_id.text) - now;
    if (owed >= REQUEST_BURST * REQUEST_INTERVAL_MS)
        return error_set(error, EUSERS,
                         "this sandbox needs new certificates and credentials too often");
    int64_t whole_at = now + (owed > 0 ? owed : 0) + REQUEST_INTERVAL_MS;
    return json_object_set_new(paces, standing->sandbox_id.text, json_integer(whole_at));
}

static int serve_plan(void *standing, Stream *stream, UNUSED json_t *request, Error *error) {
    json_auto_t *plan = NULL;
    TRY(egress_plan_build(standing, &plan, error));
    return stream_send_message(stream, plan, error);
}

static int serve_certificate(void *standing, Stream *stream, json_t *request, Error *error) {
    const char *host = "";
    const char *public_key = "";
    HostName name;
    TRY(check_pace(standing, error));
    TRY(json_field_string(request, "host", HOST_NAME_LENGTH_MAX, &host, error));
    TRY(json_field_string(request, "public_key", PUBLIC_KEY_MAX, &public_key, error));
    if (!host_name_parse(host, strlen(host), &name))
        return error_set(error, EINVAL, "a certificate needs a host name");
    json_auto_t *plan = NULL;
    AUTO_POLICY Policy *policy = NULL;
    TRY(egress_plan_build(standing, &plan, error));
    TRY(policy_from_plan(plan, &policy, error));
    if (!policy_may_intercept(policy, name.text))
        return error_set(error, EACCES, "this sandbox's policy does not intercept %s", name.text);
    json_int_t expires_at = clock_unix_ms() / 1000 * 1000 + LEAF_LIFETIME_MS;
    AUTO_FREE char *certificate = NULL;
    TRY(issuer_sign(egress_issuer(), name.text, public_key, &certificate, error));
    return stream_send_packed(stream, error, "{ss sI}", "certificate", certificate, "expires_at",
                              expires_at);
}

static int serve_credential(void *standing, Stream *stream, json_t *request, Error *error) {
    AUTO_SECRET_JSON json_t *material = NULL;
    TRY(check_pace(standing, error));
    TRY(egress_credential(standing, json_get_string(request, "binding"), &material, error));
    return stream_send_message(stream, material, error);
}

static int serve_log(void *context, Stream *stream, json_t *request, Error *error) {
    const Standing *standing = context;
    TRY(egress_log_append(standing->tenant_id.text, standing->sandbox_id.text,
                          json_object_get(request, "entries"), error));
    return stream_send_packed(stream, error, "{}");
}

int egress_serve(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    static const StreamRoute routes[] = {{EGRESS_OP_PLAN, serve_plan},
                                         {EGRESS_OP_CERTIFICATE, serve_certificate},
                                         {EGRESS_OP_CREDENTIAL, serve_credential},
                                         {EGRESS_OP_LOG, serve_log}};
    AUTO_STANDING standing = {0};
    TRY(standing_load(json_get_string(request, "sandbox"), &standing, error));
    return stream_dispatch(routes, COUNT(routes), &standing, stream, request, error);
}
