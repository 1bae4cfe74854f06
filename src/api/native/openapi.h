/* The route table, described for people and programs. */
#pragma once

#include "base/json.h"

/* OpenAPI 3.1. */
json_t *openapi_document(void);
/* A route a line, in Markdown. For the caller to free. */
char *openapi_outline(void);
