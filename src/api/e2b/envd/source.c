#include "api/e2b/envd/source.h"

#include "base/task.h"

#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_FRAMING 16

struct Gunzip {
    Source compressed;
    z_stream zlib;
    bool is_between_members, has_more_output;
    uint8_t output[128 * KIB];
};

static ssize_t gunzip_read(void *context, const uint8_t **ret, Error *error) {
    Gunzip *gunzip = context;
    z_stream *zlib = &gunzip->zlib;
    zlib->next_out = gunzip->output;
    zlib->avail_out = sizeof gunzip->output;
    while (zlib->avail_out == sizeof gunzip->output) {
        if (zlib->avail_in == 0 && !gunzip->has_more_output) {
            ssize_t length =
                gunzip->compressed.read(gunzip->compressed.context, &zlib->next_in, error);
            if (length == 0 && !gunzip->is_between_members)
                return error_set(error, EINVAL, "the gzip data is cut short");
            if (length <= 0)
                return length;
            zlib->avail_in = (uInt)length;
        }
        if (gunzip->is_between_members)
            inflateReset(zlib);
        int result = inflate(zlib, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return error_set(error, EINVAL, "the body is not valid gzip data");
        gunzip->is_between_members = result == Z_STREAM_END;
        gunzip->has_more_output = result == Z_OK && zlib->avail_out == 0;
    }
    /* A small body can unpack to a great deal, with no wait for input in between. */
    if (gunzip->has_more_output && task_yield() < 0)
        return error_set(error, ECANCELED, "the upload was abandoned");
    *ret = gunzip->output;
    return (ssize_t)(sizeof gunzip->output - zlib->avail_out);
}

Gunzip *gunzip_wrap(Source *source) {
    Gunzip *gunzip = NEW(Gunzip);
    gunzip->compressed = *source;
    /* Should this fail, so does the first inflate. */
    inflateInit2(&gunzip->zlib, MAX_WBITS + GZIP_FRAMING);
    *source = (Source){gunzip_read, gunzip};
    return gunzip;
}

void gunzip_free(Gunzip *gunzip) {
    inflateEnd(&gunzip->zlib);
    free(gunzip);
}
