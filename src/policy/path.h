/* Matching request paths against prefixes. Nothing is normalised: a path that servers could read in
 * more than one way is reported as ambiguous, and the caller fails closed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PATH_LENGTH_MAX 2048

/* All of these take a request target in origin form, and stop at its query. */

/* Why the path is ambiguous ("a dot segment"), or NULL. */
const char *path_ambiguity(const char *target, bool allow_encoded_slashes);
/* Whole segments, where "*" stands for any one. Percent-encoding is decoded first. */
bool path_has_prefix(const char *target, const char *prefix);
/* For deny rules: also ignores letter case and ";parameters", as some servers do. */
bool path_resembles_prefix(const char *target, const char *prefix);
size_t path_length(const char *target);
