#include "cli/policy_flags.h"

int policy_from_flags(const PolicyFlags *flags, json_t **ret, Error *error) {
    if (flags->file || flags->allow || flags->deny || flags->secrets || flags->profiles)
        return error_set(error, ENOSYS, "network policies are not available");
    *ret = NULL;
    return 0;
}
