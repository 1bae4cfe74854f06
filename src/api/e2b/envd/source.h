/* Bytes that arrive in pieces, and gzip as a filter on them. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct Source {
    /* The next piece, valid until the next call: its length, or 0 at the end. */
    ssize_t (*read)(void *context, const uint8_t **ret, Error *error);
    void *context;
} Source;

typedef struct Gunzip Gunzip;
/* *source becomes the decompressed form of what it was. Input that is cut short is an error. */
Gunzip *gunzip_wrap(Source *source);
void gunzip_free(Gunzip *gunzip);
DEFINE_CLEANUP(Gunzip, gunzip_free)
