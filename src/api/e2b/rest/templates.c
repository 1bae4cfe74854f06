/* Templates and their tags. A template's id is its name, and a build's is its release's UUID. */
#include "api/e2b/rest/snapshots.h"
#include "api/e2b/rest/view.h"
#include "base/text.h"
#include "control/templates/catalog.h"

#include <string.h>

#define LISTED_MAX (2 * (size_t)TEMPLATES_MAX)
#define NO_BUILD "00000000-0000-0000-0000-000000000000"

static json_t *view_time(const json_t *object, const char *key) {
    return json_string(timestamp_format(json_get_integer(object, key)).text);
}

static json_t *view_build(const json_t *release, const Shape *shape) {
    const char *id = json_get_string(release, "id");
    return json_pack("{s:s, s:i, s:i, s:i, s:s}", "buildID", id ? release_uuid(id) : NO_BUILD,
                     "cpuCount", shape->vcpu, "memoryMB", shape->memory_mib, "diskSizeMB",
                     shape->disk_mib, "envdVersion", ENVD_VERSION);
}

static json_t *view_finished_build(const json_t *release) {
    Shape shape = shape_from_json(release);
    json_auto_t *time = view_time(release, "created_at");
    json_t *build = view_build(release, &shape);
    json_object_update_new(build, json_pack("{s:s, s:O, s:O, s:O}", "status", "ready", "createdAt",
                                            time, "updatedAt", time, "finishedAt", time));
    return build;
}

static json_t *view_template(const json_t *entry) {
    const char *name = json_get_string(entry, "name");
    const Template *built_in = template_find(name);
    const json_t *release = template_current_release(entry);
    Shape shape = built_in ? built_in->shape : shape_from_json(release);
    json_auto_t *names = json_pack("[s]", name);
    json_array_extend(names, json_object_get(entry, "aliases"));
    json_t *view =
        json_pack("{s:s, s:s*, s:O, s:O, s:b, s:b, s:o, s:o, s:n, s:n, s:i, s:i, s:s}",
                  "templateID", name, "description", json_get_string(entry, "description"), "names",
                  names, "aliases", names, "public", json_get_bool(entry, "shared"), "isDefault",
                  built_in != NULL, "createdAt", view_time(entry, "created_at"), "updatedAt",
                  view_time(entry, "updated_at"), "createdBy", "lastSpawnedAt", "spawnCount", 0,
                  "buildCount", (int)json_array_size(json_object_get(entry, "releases")),
                  "buildStatus", release ? "ready" : "waiting");
    json_object_update_new(view, view_build(release, &shape));
    if (json_object_get(json_object_get(release, "tags"), TEMPLATE_LATEST))
        json_object_set_new(view, "defaultBuild", view_finished_build(release));
    return view;
}

static int list(RestCall *call, bool only_built_in, Error *error) {
    json_auto_t *entries = NULL;
    TRY(template_list(&call->caller, "", LISTED_MAX, &entries, error));
    json_t *views = json_array(), *entry;
    size_t index;
    json_array_foreach (entries, index, entry) {
        if (!only_built_in || json_get_bool(entry, "built_in"))
            json_array_append_new(views, view_template(entry));
    }
    return rest_respond(call, 200, views);
}

static int list_all(RestCall *call, Error *error) {
    return list(call, false, error);
}

static int list_built_in(RestCall *call, Error *error) {
    return list(call, true, error);
}

static int get(RestCall *call, Error *error) {
    json_auto_t *entry = NULL;
    TRY(template_get(&call->caller, call->parameter, &entry, error));
    json_t *view = view_template(entry), *builds = json_array(), *release;
    size_t index;
    json_array_foreach (json_object_get(entry, "releases"), index, release) {
        json_array_append_new(builds, view_finished_build(release));
    }
    json_object_set_new(view, "builds", builds);
    return rest_respond(call, 200, view);
}

static int get_alias(RestCall *call, Error *error) {
    json_auto_t *entry = NULL;
    AUTO_SNAPSHOT Snapshot *snapshot = NULL;
    int result = template_get(&call->caller, call->parameter, &entry, error);
    TRY(rest_fall_back_to_snapshot(result, rest_find_snapshot_of_any_tag, &call->caller,
                                   call->parameter, &snapshot, error));
    return rest_respond(call, 200,
                        json_pack("{s:s, s:b}", "templateID",
                                  snapshot ? snapshot->id.text : json_get_string(entry, "name"),
                                  "public", json_get_bool(entry, "shared")));
}

static int update(RestCall *call, Error *error) {
    bool shared;
    int is_given = json_field_bool(call->body, "public", &shared, error);
    TRY(is_given);
    TRY(template_update(&call->caller, call->parameter, NULL, is_given ? &shared : NULL, error));
    return rest_respond(call, 200, json_pack("{s:[s]}", "names", call->parameter));
}

/* E2B's snapshots are templates, and are deleted here too. */
static int delete_one(RestCall *call, Error *error) {
    int result = template_delete(&call->caller, call->parameter, NULL, error);
    if (result == -ENOENT || result == -EINVAL)
        return rest_snapshot_delete(call, error);
    return result < 0 ? result : rest_respond(call, 204, NULL);
}

static int list_tags(RestCall *call, Error *error) {
    json_auto_t *entry = NULL;
    TRY(template_get(&call->caller, call->parameter, &entry, error));
    json_t *views = json_array(), *release, *moved_at;
    size_t index;
    const char *tag;
    json_array_foreach (json_object_get(entry, "releases"), index, release) {
        json_t *tags = json_object_get(release, "tags");
        json_object_foreach (tags, tag, moved_at) {
            json_array_append_new(views,
                                  json_pack("{s:s, s:s, s:o}", "tag",
                                            text_equal(tag, TEMPLATE_LATEST) ? "default" : tag,
                                            "buildID", release_uuid(json_get_string(release, "id")),
                                            "createdAt", view_time(tags, tag)));
        }
    }
    return rest_respond(call, 200, views);
}

/* A tag may come as NAME:TAG, with the template's own name. */
static json_t *bare_tags(const RestCall *call, const char *reference) {
    AUTO_FREE char *prefix = xasprintf("%.*s:", (int)strcspn(reference, ":@"), reference);
    json_t *bare = json_array(), *tag;
    size_t index;
    json_array_foreach (json_object_get(call->body, "tags"), index, tag) {
        const char *rest = text_after(json_string_value(tag), prefix);
        json_array_append_new(bare, rest ? json_string(rest) : json_incref(tag));
    }
    return bare;
}

static int require_text(const RestCall *call, const char *key, const char **ret, Error *error) {
    TRY(json_field_require(call->body, key, error));
    return json_field_string(call->body, key, 512, ret, error);
}

static int assign_tags(RestCall *call, Error *error) {
    const char *target = NULL;
    TRY(require_text(call, "target", &target, error));
    json_auto_t *tags = bare_tags(call, target);
    Id id;
    TRY(template_tag(&call->caller, target, tags, &id, error));
    return rest_respond(call, 201,
                        json_pack("{s:s, s:O}", "buildID", release_uuid(id.text), "tags", tags));
}

static int remove_tags(RestCall *call, Error *error) {
    const char *name = NULL;
    TRY(require_text(call, "name", &name, error));
    json_auto_t *tags = bare_tags(call, name);
    TRY(template_untag(&call->caller, name, tags, error));
    return rest_respond(call, 204, NULL);
}

const RestRoute rest_template_routes[] = {
    {"GET", "/templates", list_all, 0},
    {"GET", "/v2/templates", list_all, 0},
    {"GET", "/default-templates", list_built_in, 0},
    {"GET", "/templates/aliases/*name", get_alias, 0},
    {"POST", "/templates/tags", assign_tags, 0},
    {"DELETE", "/templates/tags", remove_tags, 0},
    {"GET", "/templates/:name", get, 0},
    {"GET", "/v2/templates/:name", get, 0},
    {"GET", "/templates/:name/tags", list_tags, 0},
    {"PATCH", "/templates/:name", update, 0},
    {"PATCH", "/v2/templates/:name", update, 0},
    {"DELETE", "/templates/*name", delete_one, 0},
    {0},
};
