#include "api/e2b/rest/view.h"

#include "api/e2b/envd/address.h"
#include "control/e2b_sandbox.h"
#include "control/e2b_token.h"

json_t *view_listed(const Sandbox *sandbox) {
    /* The field is required, but a sandbox from another API may have no end. */
    int64_t end = sandbox->expires_at ? sandbox->expires_at
                                      : sandbox->ready_at + REST_TIMEOUT_SECONDS_MAX * 1000LL;
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:i, s:i, s:i, s:O*, s:n, s:n}",
                     "sandboxID", e2b_id_from_sandbox(sandbox->id.text).text, "templateID",
                     sandbox->template_name, "alias", sandbox->template, "clientID", "airlock",
                     "envdVersion", ENVD_VERSION, "state", "running", "startedAt",
                     timestamp_format(sandbox->ready_at).text, "endAt", timestamp_format(end).text,
                     "cpuCount", sandbox->shape.vcpu, "memoryMB", sandbox->shape.memory_mib,
                     "diskSizeMB", sandbox->shape.disk_mib, "metadata", sandbox->metadata,
                     "pausedRetentionSeconds", "expiresAt");
}

int view_respond_detail(RestCall *call, int status, const Sandbox *sandbox, Error *error) {
    json_auto_t *options = NULL;
    TRY(e2b_sandbox_options(sandbox, &options, error));
    AUTO_FREE char *domain = guest_address_domain(call->exchange);
    bool is_public = json_get_bool(json_object_get(options, "network"), "allowPublicTraffic");
    E2bToken traffic = e2b_token(E2B_TOKEN_TRAFFIC, sandbox->id.text);
    json_t *detail = view_listed(sandbox);
    json_object_update(detail, options);
    json_object_update_new(
        detail, json_pack("{s:s, s:s, s:s*, s:{s:s, s:b}}", "domain", domain, "envdAccessToken",
                          e2b_token(E2B_TOKEN_ACCESS, sandbox->id.text).text, "trafficAccessToken",
                          is_public ? NULL : traffic.text, "lifecycle", "onTimeout", "kill",
                          "autoResume", false));
    exchange_set_header(call->exchange, "Cache-Control", "no-store");
    return rest_respond(call, status, detail);
}
