/* The built-in templates, read-only. */
#include "api/e2b/rest/view.h"
#include "base/encoding.h"
#include "control/template.h"

static json_t *view_template(const Template *template, json_t *built) {
    json_auto_t *names = json_pack("[s]", template->name);
    for (const char *const *alias = template->aliases; *alias; alias++)
        json_array_append_new(names, json_string(*alias));
    /* Clients parse a build's id as a UUID. */
    const char *digest = json_get_string(built, "digest");
    Digest hash = sha256_text(digest ? digest : template->name);
    AUTO_FREE char *build_id = xasprintf("%.8s-%.4s-8%.3s-8%.3s-%.12s", hash.hex, hash.hex + 8,
                                         hash.hex + 12, hash.hex + 16, hash.hex + 20);
    Timestamp built_at = timestamp_format(json_get_integer(built, "built_at"));
    return json_pack("{s:s, s:s, s:s, s:O, s:O, s:i, s:i, s:i, s:b, s:b, s:s, s:s, s:n, s:n, s:i, "
                     "s:i, s:s, s:s}",
                     "templateID", template->name, "buildID", build_id, "description",
                     template->description, "names", names, "aliases", names, "cpuCount",
                     template->shape.vcpu, "memoryMB", template->shape.memory_mib, "diskSizeMB",
                     template->shape.disk_mib, "public", true, "isDefault", true, "createdAt",
                     built_at.text, "updatedAt", built_at.text, "createdBy", "lastSpawnedAt",
                     "spawnCount", 0, "buildCount", built ? 1 : 0, "envdVersion", ENVD_VERSION,
                     "buildStatus", built ? "ready" : "waiting");
}

int rest_template_list(RestCall *call, Error *error) {
    json_auto_t *list = json_array();
    for (size_t i = 0; i < template_count; i++) {
        json_auto_t *built = NULL;
        TRY(template_describe(&templates[i], &built, error));
        json_array_append_new(list, view_template(&templates[i], built));
    }
    return rest_respond(call, 200, TAKE(list));
}

int rest_template_alias(RestCall *call, Error *error) {
    const Template *template = NULL;
    TRY(template_resolve(call->parameter, &template, error));
    return rest_respond(call, 200,
                        json_pack("{s:s, s:b}", "templateID", template->name, "public", true));
}
