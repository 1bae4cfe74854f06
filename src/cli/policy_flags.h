/* Turns the egress flags of `airlock run` and `airlock sandbox create` into a policy. */
#pragma once

#include "base/json.h"

/* Each array holds the strings of a repeatable flag. Any field may be NULL. */
typedef struct PolicyFlags {
    const char *file; /* --policy FILE */
    json_t *allow;    /* --allow HOST[:PORT] */
    json_t *deny;     /* --deny HOST[:PORT] */
    json_t *secrets;  /* --secret NAME@HOST */
    json_t *profiles; /* --profile NAME */
} PolicyFlags;

/* The request's "network_policy", or *ret = NULL if no flag was given. */
int policy_from_flags(const PolicyFlags *flags, json_t **ret, Error *error);
