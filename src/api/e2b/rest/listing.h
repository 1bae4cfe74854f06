/* The filters of E2B's sandbox list. */
#pragma once

#include "base/json.h"

/* "k=v&k2=v2", whose keys and values clients encode twice, as an object. */
int listing_parse_metadata(const char *text, json_t **ret, Error *error);
