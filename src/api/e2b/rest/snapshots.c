/* A snapshot's name is its label, and the newest with a label stands for all that have it. */
#include "api/e2b/rest/snapshots.h"

#include "api/e2b/rest/view.h"
#include "base/text.h"
#include "control/e2b/token.h"
#include "control/templates/template.h"

#include <string.h>

#define DEFAULT_TAG ":default"

static char *without_default_tag(const char *reference) {
    const char *tag = reference ? strrchr(reference, ':') : NULL;
    return text_equal(tag, DEFAULT_TAG) ? xstrndup(reference, (size_t)(tag - reference))
                                        : xstrdup(reference);
}

int rest_find_snapshot(const Caller *caller, const char *reference, Snapshot **ret, Error *error) {
    AUTO_FREE char *name = without_default_tag(reference);
    return snapshot_find(caller, NULL, name, ret, error);
}

static json_t *view_snapshot(const char *id, const char *label) {
    const char *name = label ? label : id;
    AUTO_FREE char *reference = xasprintf("%s%s", name, strchr(name, ':') ? "" : DEFAULT_TAG);
    return json_pack("{s:s, s:[s*]}", "snapshotID", reference, "names", label ? reference : NULL);
}

int rest_snapshot_create(RestCall *call, Error *error) {
    const char *name = NULL;
    bool with_memory = true;
    TRY(rest_refuse_options(call->body, "", (const char *const[]){"name", "memory", NULL}, error));
    TRY(json_field_bool(call->body, "memory", &with_memory, error));
    TRY(json_field_string(call->body, "name", SNAPSHOT_LABEL_MAX, &name, error));
    AUTO_FREE char *label = name && name[0] ? without_default_tag(name) : NULL;
    AUTO_TEMPLATE_CHOICE template = {0};
    if (label && template_lookup(&call->caller, label, &template, NULL) >= 0)
        return error_set(error, EEXIST, "\"%s\" is the name of a template", label);
    Handle handle;
    Id id;
    TRY(sandbox_checkpoint(call->sandbox, label, with_memory, &handle, &id, error));
    rest_forbid_retry(call);
    TRY(rest_await(call, &handle, error));
    return rest_respond(call, 201, view_snapshot(id.text, label));
}

/* 1 unless a newer one has its label. */
static int is_current(const Caller *caller, const Snapshot *snapshot, Error *error) {
    if (!snapshot->label)
        return 1;
    json_auto_t *newest = NULL;
    SnapshotSearch search = {.label = snapshot->label, .only_ready = true, .limit = 1};
    TRY(snapshot_list(caller, &search, &newest, error));
    return text_equal(json_get_string(json_array_get(newest, 0), "id"), snapshot->id.text);
}

/* `id` may name no snapshot, or one of another sandbox than `sandbox_id`, which may be NULL. */
static int list_by_id(RestCall *call, const char *id, const char *sandbox_id, Error *error) {
    AUTO_SNAPSHOT Snapshot *snapshot = NULL;
    int result = snapshot_find(&call->caller, sandbox_id, id, &snapshot, error);
    if (result < 0 && result != -ENOENT)
        return result;
    bool is_ready = snapshot && snapshot_check_ready(snapshot, NULL) == 0;
    return rest_respond(call, 200,
                        json_pack("[o*]", is_ready ? view_snapshot(id, snapshot->label) : NULL));
}

int rest_snapshot_list(RestCall *call, Error *error) {
    int64_t limit = REST_PAGE_MAX;
    TRY(rest_query_integer(call, "limit", 1, limit, &limit, error));
    const char *name = exchange_query(call->exchange, "name");
    AUTO_FREE char *label = without_default_tag(name);
    const char *source = exchange_query(call->exchange, "sandboxID");
    const char *token = exchange_query(call->exchange, "nextToken");
    if (token && token[0] && !id_is_valid(token, "snap_"))
        return error_set(error, EINVAL, "nextToken is not one that this server gave");
    Id sandbox_id;
    if (source && !e2b_id_to_sandbox(source, strlen(source), &sandbox_id))
        return rest_respond(call, 200, json_array());
    if (label && id_is_valid(label, "snap_"))
        return list_by_id(call, label, source ? sandbox_id.text : NULL, error);
    SnapshotSearch search = {.sandbox_id = source ? sandbox_id.text : NULL,
                             .any_tag = name && !strchr(name, ':'),
                             .label = label && label[0] ? label : NULL,
                             .after_id = token && token[0] ? token : NULL,
                             .only_ready = true,
                             .limit = (size_t)limit + 1};
    json_auto_t *rows = NULL, *items = json_array();
    TRY(snapshot_list(&call->caller, &search, &rows, error));
    if (json_array_remove(rows, (size_t)limit) == 0)
        exchange_set_header(call->exchange, "X-Next-Token",
                            json_get_string(json_array_get(rows, (size_t)limit - 1), "id"));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        AUTO_SNAPSHOT Snapshot *snapshot = snapshot_from_row(json_array_get(rows, i));
        int current = is_current(&call->caller, snapshot, error);
        TRY(current);
        if (current)
            json_array_append_new(items, view_snapshot(snapshot->id.text, snapshot->label));
    }
    return rest_respond(call, 200, TAKE(items));
}

int rest_find_snapshot_of_any_tag(const Caller *caller, const char *reference, Snapshot **ret,
                                  Error *error) {
    int result = rest_find_snapshot(caller, reference, ret, error);
    if (result != -ENOENT || strchr(reference, ':'))
        return result;
    json_auto_t *rows = NULL;
    SnapshotSearch search = {.label = reference, .any_tag = true, .only_ready = true, .limit = 1};
    TRY(snapshot_list(caller, &search, &rows, error));
    if (json_array_size(rows) == 0)
        return result;
    *ret = snapshot_from_row(json_array_get(rows, 0));
    return 0;
}

static bool is_unknown(int result) {
    return result == -ENOENT || result == -EINVAL;
}

int rest_fall_back_to_snapshot(int result, SnapshotFinder *find, const Caller *caller,
                               const char *reference, Snapshot **ret, Error *error) {
    Error cause = {0};
    int found = is_unknown(result) ? find(caller, reference, ret, &cause) : -ENOENT;
    if (is_unknown(found))
        return result;
    return found < 0 ? error_negative(error_copy(error, &cause)) : 0;
}

int rest_snapshot_delete(RestCall *call, Error *error) {
    for (bool has_deleted = false;; has_deleted = true) {
        AUTO_SNAPSHOT Snapshot *snapshot = NULL;
        int result =
            rest_find_snapshot_of_any_tag(&call->caller, call->parameter, &snapshot, error);
        if (result == -ENOENT && has_deleted)
            return rest_respond(call, 204, NULL);
        if (result == -ENOENT)
            return error_set(error, ENOENT, "there is no template or snapshot \"%.80s\"",
                             call->parameter);
        TRY(result);
        TRY(snapshot_delete(snapshot, error));
    }
}
