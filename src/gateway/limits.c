#include "gateway/limits.h"

#include "base/setting.h"
#include "gateway/dns/names.h"

typedef struct Limit {
    const char *setting;
    size_t offset;
    int64_t usual, minimum, maximum;
} Limit;

static const Limit table[] = {
    {"AIRLOCK_EGRESS_MAX_CONNECTIONS", offsetof(GatewayLimits, connections), 512, 1, 16384},
    {"AIRLOCK_EGRESS_MAX_REQUESTS", offsetof(GatewayLimits, requests), 512, 1, 16384},
    {"AIRLOCK_EGRESS_MAX_STREAMS", offsetof(GatewayLimits, streams), 128, 1, 1024},
    {"AIRLOCK_EGRESS_MAX_RESETS", offsetof(GatewayLimits, resets), 1000, 1, 100000},
    {"AIRLOCK_EGRESS_MAX_HEADER_KIB", offsetof(GatewayLimits, header_kib), 64, 1, 64},
    {"AIRLOCK_EGRESS_MAX_HEADERS", offsetof(GatewayLimits, headers), 128, 8, 1024},
    {"AIRLOCK_EGRESS_MAX_NAMES", offsetof(GatewayLimits, names), 4096, 1, NAMES_CAPACITY_MAX},
    {"AIRLOCK_EGRESS_STALL_SECONDS", offsetof(GatewayLimits, stall_seconds), 600, 1, 86400},
    {"AIRLOCK_EGRESS_CERTIFICATE_RATE", offsetof(GatewayLimits, certificates), 1000, 1, 3000},
    {"AIRLOCK_EGRESS_LOG_RATE", offsetof(GatewayLimits, log_rate), 100, 1, 10000},
    {"AIRLOCK_EGRESS_MEMORY_MIB", offsetof(GatewayLimits, memory_mib), 512, 32, 65536},
};

static int64_t *member(const GatewayLimits *limits, const Limit *limit) {
    return (int64_t *)((char *)limits + limit->offset);
}

int limits_from_settings(GatewayLimits *ret, Error *error) {
    for (const Limit *limit = table; limit < table + COUNT(table); limit++) {
        *member(ret, limit) = limit->usual;
        TRY(setting_integer(limit->setting, limit->minimum, limit->maximum, member(ret, limit),
                            error));
    }
    return 0;
}

json_t *limits_to_json(const GatewayLimits *limits) {
    json_t *object = json_object();
    for (const Limit *limit = table; limit < table + COUNT(table); limit++)
        json_object_set_new(object, limit->setting, json_integer(*member(limits, limit)));
    return object;
}

GatewayLimits limits_from_json(const json_t *object) {
    GatewayLimits limits = {0};
    for (const Limit *limit = table; limit < table + COUNT(table); limit++)
        *member(&limits, limit) = json_get_integer(object, limit->setting);
    return limits;
}
