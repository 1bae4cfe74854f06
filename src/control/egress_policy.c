#include "control/egress_policy.h"

int egress_policy_store(UNUSED const Sandbox *sandbox, UNUSED const json_t *network, Error *error) {
    return error_set(error, ENOSYS, "network policies are not available");
}

int egress_policy_enforce(UNUSED const Sandbox *sandbox, UNUSED Error *error) {
    return 0;
}
