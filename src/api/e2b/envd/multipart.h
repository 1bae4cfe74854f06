/* multipart/form-data (RFC 7578), read as a stream in constant memory. */
#pragma once

#include "api/e2b/envd/source.h"

#define MULTIPART_HEAD_MAX (32 * KIB)

typedef struct Multipart Multipart;

/* `escapes_backslashes`: the sender writes "\\" for "\" in a file name. Browsers do not. */
int multipart_open(Source body, const char *content_type, bool escapes_backslashes, Multipart **ret,
                   Error *error);
void multipart_free(Multipart *multipart);
DEFINE_CLEANUP(Multipart, multipart_free)

/* Valid until the next part. Either name may be NULL. */
typedef struct MultipartPart {
    const char *name, *filename;
    Source content; /* ends with 0 only once the part is known to be whole */
} MultipartPart;

/* Skips what is left of the last part. 1 with the next, or 0 after the closing boundary. */
int multipart_next(Multipart *multipart, MultipartPart *ret, Error *error);
