/* Whole policy documents: SPACE's shape, with our additions beside it. */
#pragma once

#include "policy/layer.h"

#define DOCUMENT_SIZE_MAX (64 * KIB)
#define DOCUMENT_CREDENTIALS_MAX 64
#define DOCUMENT_PROFILES_MAX 16

/* Refuses an invalid document whole, naming the field. */
int document_check(const json_t *document, DocumentKind kind, Error *error);
/* Of a checked document: its "credentials", then its "network_credential_rules" in that form. */
json_t *document_credentials(const json_t *document);

bool profile_name_is_valid(const char *name);
