/* What one sandbox may make its gateway hold. The node reads the settings and sends them as JSON.
 */
#pragma once

#include "base/json.h"

typedef struct GatewayLimits {
    int64_t connections;
    int64_t requests; /* under way at once, over all connections */
    int64_t streams;
    int64_t resets;
    int64_t header_kib;
    int64_t headers;
    int64_t names;
    int64_t stall_seconds;
    int64_t certificates; /* new ones a minute */
    int64_t log_rate;     /* entries a second */
    int64_t memory_mib;
} GatewayLimits;

int limits_from_settings(GatewayLimits *ret, Error *error);
json_t *limits_to_json(const GatewayLimits *limits);
GatewayLimits limits_from_json(const json_t *object);
