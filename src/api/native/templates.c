#include "api/native/areas.h"
#include "control/template.h"

#if defined(__aarch64__)
#define ARCHITECTURE "aarch64"
#else
#define ARCHITECTURE "x86_64"
#endif

static json_t *variant_json(const Template *template, const json_t *built) {
    const Shape *shape = &template->shape;
    json_t *snapshots = json_array();
    json_t *base_size = NULL;
    size_t index;
    const json_t *snapshot;
    json_array_foreach (json_object_get(built, "snapshots"), index, snapshot) {
        json_int_t vcpu = json_get_integer(snapshot, "vcpu");
        json_int_t memory_mib = json_get_integer(snapshot, "memory_mib");
        json_array_append_new(snapshots,
                              json_pack("{s:I, s:I, s:s}", "vcpu", vcpu, "memory_mib", memory_mib,
                                        "snapshot_hash", json_get_string(snapshot, "key")));
        if (vcpu == shape->vcpu && memory_mib == shape->memory_mib)
            base_size = json_object_get(snapshot, "size_bytes");
    }
    return json_pack("{s:s+, s:s, s:n, s:s, s:o, s:O?, s:b, s:O?, s:o, s:{s:i, s:i, s:i}}",
                     "reference", template->name, ":latest", "content_hash",
                     json_get_string(built, "digest"), "runtime", "arch", ARCHITECTURE, "built_at",
                     json_time(json_get_integer(built, "built_at")), "artifact_size_bytes",
                     json_object_get(built, "size_bytes"), "has_base_snapshot", base_size != NULL,
                     "base_snapshot_size_bytes", base_size, "snapshots", snapshots, "resources",
                     "vcpu", shape->vcpu, "memory_mib", shape->memory_mib, "disk_mib",
                     shape->disk_mib);
}

static int describe(const Template *template, json_t **ret, Error *error) {
    json_auto_t *built = NULL;
    TRY(template_describe(template, &built, error));
    json_t *variants = json_array();
    if (built)
        json_array_append_new(variants, variant_json(template, built));
    json_t *aliases = json_array();
    for (const char *const *alias = template->aliases; *alias; alias++)
        json_array_append_new(aliases, json_string(*alias));
    /* A built-in template has no history of its own, so one that is not built dates from now. */
    int64_t built_at = json_get_integer(built, "built_at");
    json_t *time = json_time(built_at ? built_at : clock_unix_ms());
    *ret = json_pack("{s:s, s:o, s:s?, s:O, s:o, s:o}", "name", template->name, "aliases", aliases,
                     "description", template->description, "created_at", time, "updated_at", time,
                     "variants", variants);
    return 0;
}

static int list_templates(Call *call, Error *error) {
    json_auto_t *all = json_array();
    for (size_t i = 0; i < template_count; i++) {
        json_t *item = NULL;
        TRY(describe(&templates[i], &item, error));
        json_array_append_new(all, item);
    }
    return page_reply_from(call, all, "name", error);
}

static int get_template(Call *call, Error *error) {
    const Template *template = NULL;
    TRY(template_resolve(call_parameter(call, "name"), &template, error));
    return describe(template, &call->reply, error);
}

static const Route routes[] = {
    {"GET", "/v1/templates", "list_templates", "List templates, by name", list_templates,
     .flags = ROUTE_PAGED, .response = "Template"},
    {"GET", "/v1/templates/{name}", "get_template", "Get a template", get_template,
     .response = "Template"},
    {0},
};

static const Schema schemas[] = {
    {"Template", FIELDS({"name", "string", NULL}, {"aliases", "string[]", NULL},
                        {"description", "string?", NULL}, {"created_at", "time", NULL},
                        {"updated_at", "time", NULL},
                        {"variants", "TemplateVariant[]", "Empty until it has been built."})},
    {"TemplateVariant",
     FIELDS({"reference", "string", NULL}, {"content_hash", "string", NULL},
            {"runtime", "string?", NULL}, {"arch", "string?", NULL}, {"built_at", "time?", NULL},
            {"artifact_size_bytes", "integer?", NULL}, {"has_base_snapshot", "boolean", NULL},
            {"base_snapshot_size_bytes", "integer?", NULL},
            {"snapshots", "TemplateSnapshot[]", "One for each shape that has been used."},
            {"resources", "Resources", "The default shape."})},
    {"TemplateSnapshot", FIELDS({"vcpu", "integer", NULL}, {"memory_mib", "integer", NULL},
                                {"snapshot_hash", "string", NULL})},
    {0},
};

const RouteArea template_area = {"templates", routes, schemas};
