/* A jailed role of our own binary, whose output goes to the node's log. */
#pragma once

#include "jail/jail.h"

typedef struct Helper Helper;

/* Fills in the spec's output. `label` starts its lines in the log. */
int helper_start(const JailSpec *spec, const char *label, Helper **ret, Error *error);
pid_t helper_pid(const Helper *helper);
/* Kills it and waits. Returns how it ended, which lives as long as the helper. */
const char *helper_end(Helper *helper);
/* NULL is fine. */
void helper_free(Helper *helper);

/* A non-blocking Unix socket pair. */
int socket_pair(int type, int *ret_ours, int *ret_theirs, Error *error);
