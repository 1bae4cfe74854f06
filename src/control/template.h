/* Templates as the APIs show them. */
#pragma once

#include "base/json.h"
#include "image/template.h"

/* Resolves NAME, NAME:TAG or NAME@sha256:HEX: -EINVAL if malformed, -ENOENT if unknown. */
int template_resolve(const char *reference, const Template **ret, Error *error);

/* What has been built of a template, or *ret = NULL while nothing has:
 * {"digest": "sha256:...", "size_bytes", "built_at",
 *  "snapshots": [{"vcpu", "memory_mib", "disk_mib", "key", "size_bytes"}]} */
int template_describe(const Template *template, json_t **ret, Error *error);
