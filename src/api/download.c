#include "api/download.h"

#include "base/text.h"
#include "http/url.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define OCTET_STREAM "application/octet-stream"

/* Scripts and style sheets are missing on purpose: no page may load them from this origin. */
static const char *content_type(const char *name) {
    static const char *const types[][2] = {
        {".csv", "text/csv; charset=utf-8"},
        {".gif", "image/gif"},
        {".html", "text/html; charset=utf-8"},
        {".jpeg", "image/jpeg"},
        {".jpg", "image/jpeg"},
        {".json", "application/json"},
        {".log", "text/plain; charset=utf-8"},
        {".md", "text/plain; charset=utf-8"},
        {".mp3", "audio/mpeg"},
        {".mp4", "video/mp4"},
        {".pdf", "application/pdf"},
        {".png", "image/png"},
        {".svg", "image/svg+xml"},
        {".txt", "text/plain; charset=utf-8"},
        {".webm", "video/webm"},
        {".webp", "image/webp"},
    };
    const char *extension = strrchr(name, '.');
    for (size_t i = 0; extension && i < COUNT(types); i++)
        if (strcasecmp(extension, types[i][0]) == 0)
            return types[i][1];
    return OCTET_STREAM;
}

/* Whatever is not a single valid range is ignored, as RFC 9110 allows. */
static bool parse_range(const char *header, FileRange *ret) {
    char first[48];
    if (!header || strncasecmp(header, "bytes=", 6) != 0 || strlen(header) >= sizeof first)
        return false;
    TEXT_COPY(first, header + 6);
    char *last = strchr(first, '-');
    if (!last)
        return false;
    *last++ = '\0';
    int64_t start = 0, end = 0;
    if (!first[0] && text_to_integer(last, 1, INT64_MAX, &end))
        *ret = (FileRange){-end, 0};
    else if (text_to_integer(first, 0, INT64_MAX, &start) &&
             (!last[0] || text_to_integer(last, start, INT64_MAX - 1, &end)))
        *ret = (FileRange){start, last[0] ? end - start + 1 : 0};
    else
        return false;
    return true;
}

static int send_body(Exchange *exchange, int status, const char *type, FileReader *reader,
                     int64_t length, Error *error) {
    exchange_set_header(exchange, "Content-Security-Policy",
                        "sandbox; default-src 'none'; img-src data:; media-src 'self'; "
                        "style-src 'unsafe-inline'");
    exchange_set_header(exchange, "X-Content-Type-Options", "nosniff");
    exchange_set_header(exchange, "Referrer-Policy", "no-referrer");
    exchange_set_header(exchange, "Cache-Control", "no-store");
    exchange_begin(exchange, status, type, length < 0 ? HTTP_LENGTH_UNKNOWN : length);
    while (!text_equal(exchange_method(exchange), "HEAD")) {
        const uint8_t *bytes = NULL;
        int count = file_reader_next(reader, &bytes, error);
        TRY(count);
        if (count == 0)
            break;
        TRY(exchange_write(exchange, bytes, (size_t)count, error));
    }
    exchange_finish(exchange);
    return 0;
}

int download_serve_range(Exchange *exchange, const FileTarget *target, const FileRange *range,
                         Error *error) {
    AUTO_FILE_READER FileReader *reader = NULL;
    FileExtent extent;
    TRY(file_reader_open(target, range, &reader, &extent, error));
    return send_body(exchange, 200, OCTET_STREAM, reader, extent.length, error);
}

int download_serve(Exchange *exchange, const FileTarget *target, Error *error) {
    FileRange range = {0};
    /* No validator is sent, so none that a client offers can match. */
    bool partial = !exchange_header(exchange, "If-Range") &&
                   parse_range(exchange_header(exchange, "Range"), &range);
    AUTO_FILE_READER FileReader *reader = NULL;
    FileExtent extent;
    TRY(file_reader_open(target, &range, &reader, &extent, error));
    if (partial && extent.size < 0) {
        file_reader_close(TAKE(reader));
        TRY(file_reader_open(target, NULL, &reader, &extent, error));
        partial = false;
    }
    if (partial && extent.length == 0) {
        exchange_set_headerf(exchange, "Content-Range", "bytes */%" PRId64, extent.size);
        exchange_respond(exchange, 416, NULL, "", 0);
        return 0;
    }
    if (partial)
        exchange_set_headerf(exchange, "Content-Range", "bytes %" PRId64 "-%" PRId64 "/%" PRId64,
                             extent.offset, extent.offset + extent.length - 1, extent.size);
    if (extent.size >= 0)
        exchange_set_header(exchange, "Accept-Ranges", "bytes");
    const char *path = target->path ? target->path : "";
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    AUTO_FREE char *encoded = url_encode(name);
    exchange_set_headerf(exchange, "Content-Disposition", "inline; filename*=UTF-8''%s", encoded);
    return send_body(exchange, partial ? 206 : 200, content_type(name), reader, extent.length,
                     error);
}
