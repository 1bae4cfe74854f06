/* Drafts the narrowest policy that allows what an audit log shows. */
#pragma once

#include "base/json.h"

/* `entries` are as in wire/egress.h. Of `credentials`, which may be NULL, the draft keeps those
 * that were used. Returns {"policy": document, "left_out": [destination]}; what is left out was
 * denied, or did not fit. */
json_t *policy_suggest(const json_t *entries, const json_t *credentials, bool include_denied);
