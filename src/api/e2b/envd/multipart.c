#include "api/e2b/envd/multipart.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BOUNDARY_MAX 70
#define WINDOW_SIZE (256 * KIB)

struct Multipart {
    Source body;
    bool escapes_backslashes;
    char *delimiter; /* CRLF, "--" and the boundary */
    size_t delimiter_length;
    char *name, *filename;
    bool is_at_delimiter;
    const uint8_t *piece; /* what the window had no room for */
    size_t piece_length;
    size_t start, end; /* of the unread bytes */
    uint8_t window[WINDOW_SIZE];
};

/* Senders write these four as percent escapes, and leave '%' itself alone. */
static char unescape(const char **cursor, bool escapes_backslashes) {
    static const char *const escapes[] = {"%22\"", "%0A\n", "%0D\r", "%09\t"};
    const char *at = *cursor;
    for (size_t i = 0; i < COUNT(escapes); i++)
        if (strncmp(at, escapes[i], 3) == 0) {
            *cursor += 3;
            return escapes[i][3];
        }
    if (escapes_backslashes && at[0] == '\\' && (at[1] == '\\' || at[1] == '"'))
        at++;
    *cursor = at + 1;
    return *at;
}

/* From `type; key=value; key="value"`, for the caller to free. NULL if it is not there. */
static char *find_parameter(const char *text, const char *key, bool escapes_backslashes) {
    while ((text = strchr(text, ';'))) {
        text += 1 + strspn(text + 1, " \t");
        size_t key_length = strcspn(text, "=;");
        bool is_wanted = key_length == strlen(key) && strncasecmp(text, key, key_length) == 0;
        text += key_length;
        if (*text != '=')
            continue;
        bool is_quoted = *++text == '"';
        text += is_quoted;
        AUTO_FREE char *value = xcalloc(strlen(text) + 1, 1);
        for (char *at = value; *text && !strchr(is_quoted ? "\"" : "; \t", *text);)
            *at++ = unescape(&text, escapes_backslashes);
        if (is_wanted)
            return TAKE(value);
    }
    return NULL;
}

int multipart_open(Source body, const char *content_type, bool escapes_backslashes, Multipart **ret,
                   Error *error) {
    AUTO_FREE char *boundary = find_parameter(content_type, "boundary", false);
    if (!boundary || !boundary[0] || strlen(boundary) > BOUNDARY_MAX)
        return error_set(error, EINVAL, "the content type needs a boundary of 1 to %d characters",
                         BOUNDARY_MAX);
    Multipart *multipart = NEW(Multipart);
    multipart->body = body;
    multipart->escapes_backslashes = escapes_backslashes;
    multipart->delimiter = xasprintf("\r\n--%s", boundary);
    multipart->delimiter_length = strlen(multipart->delimiter);
    /* With this in front, the first boundary looks like every other. */
    multipart->window[multipart->end++] = '\r';
    multipart->window[multipart->end++] = '\n';
    *ret = multipart;
    return 0;
}

void multipart_free(Multipart *multipart) {
    free(multipart->delimiter);
    free(multipart->name);
    free(multipart->filename);
    free(multipart);
}

static int fill(Multipart *multipart, Error *error) {
    if (multipart->piece_length == 0) {
        ssize_t length = multipart->body.read(multipart->body.context, &multipart->piece, error);
        if (length == 0)
            return error_set(error, EINVAL, "the form ends before its closing boundary");
        TRY(length);
        multipart->piece_length = (size_t)length;
    }
    multipart->end -= multipart->start;
    memmove(multipart->window, multipart->window + multipart->start, multipart->end);
    multipart->start = 0;
    size_t room = WINDOW_SIZE - multipart->end;
    size_t taken = multipart->piece_length < room ? multipart->piece_length : room;
    memcpy(multipart->window + multipart->end, multipart->piece, taken);
    multipart->end += taken;
    multipart->piece += taken;
    multipart->piece_length -= taken;
    return 0;
}

static ssize_t read_content(void *context, const uint8_t **ret, Error *error) {
    Multipart *multipart = context;
    while (!multipart->is_at_delimiter) {
        const uint8_t *unread = multipart->window + multipart->start;
        size_t available = multipart->end - multipart->start, kept = multipart->delimiter_length;
        const uint8_t *found = memmem(unread, available, multipart->delimiter, kept);
        /* The last bytes may be the start of a delimiter. */
        size_t length = found ? (size_t)(found - unread) : available > kept ? available - kept : 0;
        multipart->is_at_delimiter = found;
        multipart->start += length + (found ? kept : 0);
        *ret = unread;
        if (length > 0)
            return (ssize_t)length;
        if (!found)
            TRY(fill(multipart, error));
    }
    return 0;
}

static void read_head(Multipart *multipart, char *head) {
    static const char field[] = "\r\nContent-Disposition:";
    free(TAKE(multipart->name));
    free(TAKE(multipart->filename));
    char *value = strcasestr(head, field);
    if (!value)
        return;
    value += strlen(field);
    value[strcspn(value, "\r\n")] = '\0';
    multipart->name = find_parameter(value, "name", multipart->escapes_backslashes);
    multipart->filename = find_parameter(value, "filename", multipart->escapes_backslashes);
}

int multipart_next(Multipart *multipart, MultipartPart *ret, Error *error) {
    const uint8_t *skipped;
    while (!multipart->is_at_delimiter)
        TRY(read_content(multipart, &skipped, error));
    for (;;) {
        const char *unread = (const char *)multipart->window + multipart->start;
        size_t available = multipart->end - multipart->start;
        if (available >= 2 && memcmp(unread, "--", 2) == 0)
            return 0;
        size_t searched = available < MULTIPART_HEAD_MAX ? available : MULTIPART_HEAD_MAX;
        const char *blank = memmem(unread, searched, "\r\n\r\n", 4);
        if (blank) {
            size_t length = (size_t)(blank - unread);
            AUTO_FREE char *head = xstrndup(unread, length);
            if (strlen(head) != length ||
                (length > 0 && !text_after(head + strspn(head, " \t"), "\r\n")))
                return error_set(error, EINVAL, "a part of the form has a malformed head");
            read_head(multipart, head);
            multipart->start += length + 4;
            multipart->is_at_delimiter = false;
            *ret = (MultipartPart){multipart->name, multipart->filename, {read_content, multipart}};
            return 1;
        }
        if (searched == MULTIPART_HEAD_MAX)
            return error_set(error, EINVAL, "a part's head may have %zu bytes", MULTIPART_HEAD_MAX);
        TRY(fill(multipart, error));
    }
}
