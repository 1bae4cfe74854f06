/* Finds a request's route. */
#pragma once

#include "api/native/route.h"

/* Sets the call's route and parameters. Otherwise it is -ENOENT, -EINVAL for an unknown ":action",
 * or -EINVAL with call->status at 405 and the Allow header set. */
int route_match(Call *call, Error *error);

/* Steps *cursor through the {parameters} of a route's path. False after the last. */
typedef struct PathParameter {
    char name[32];
    bool takes_rest;
} PathParameter;
bool path_next_parameter(const char **cursor, PathParameter *ret);
