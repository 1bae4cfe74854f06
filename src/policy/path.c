#include "policy/path.h"

#include <ctype.h>
#include <string.h>

size_t path_length(const char *target) {
    return strcspn(target, "?");
}

static int hex_value(char c) {
    if (!isxdigit((unsigned char)c))
        return -1;
    return c <= '9' ? c - '0' : (c | 0x20) - 'a' + 10;
}

/* The byte that two hex digits stand for, or -1. */
static int hex_pair(const char *at) {
    int high = hex_value(at[0]);
    int low = high < 0 ? -1 : hex_value(at[1]);
    return low < 0 ? -1 : high << 4 | low;
}

/* Steps over one byte, which may be percent-encoded. */
static int next_byte(const char **at) {
    int decoded = **at == '%' ? hex_pair(*at + 1) : -1;
    int byte = decoded < 0 ? (unsigned char)**at : decoded;
    *at += decoded < 0 ? 1 : 3;
    return byte;
}

/* Some servers drop ";parameters" and trailing spaces, and then see "." or "..". */
static bool starts_dot_segment(const char *at, const char *end) {
    int dots = 0;
    while (at < end) {
        int byte = next_byte(&at);
        if (byte == '/' || byte == ';' || byte == '?' || byte == '#')
            break;
        if (byte != '.' && byte != ' ')
            return false;
        dots += byte == '.';
    }
    return dots == 1 || dots == 2;
}

const char *path_ambiguity(const char *target, bool allow_encoded_slashes) {
    const char *end = target + path_length(target);
    if (target[0] != '/')
        return "the path does not start with a slash";
    if (end - target > PATH_LENGTH_MAX)
        return "the path is too long to match";
    int previous = 0;
    for (const char *at = target; at < end;) {
        const char *start = at;
        int byte = next_byte(&at);
        bool encoded = at - start > 1;
        if (byte == '%' && (!encoded || hex_pair(at) >= 0))
            return "the path has broken or doubled percent-encoding";
        if (byte == '\\')
            return "the path has a backslash";
        if (byte < ' ' || byte == 0x7f || (!encoded && (byte == '#' || byte == ' ')))
            return "the path has a control character, space or fragment";
        if (byte == 0xc0 || byte == 0xc1)
            return "the path has overlong UTF-8";
        if (byte == '/' && encoded && !allow_encoded_slashes)
            return "the path has an encoded slash";
        if (previous == '/' && (byte == '/' || byte == ';'))
            return "the path has an empty segment";
        if (byte == '/' && starts_dot_segment(at, end))
            return "the path has a dot segment";
        previous = byte;
    }
    return NULL;
}

typedef struct Cursor {
    const char *at;
    const char *end;
    bool loose;
} Cursor;

/* The next byte of the current segment, or -1 at its end. */
static int segment_byte(Cursor *cursor) {
    bool in_parameters = false;
    while (cursor->at < cursor->end && *cursor->at != '/') {
        const char *after = cursor->at;
        int byte = next_byte(&after);
        if (cursor->loose && byte == '/')
            break;
        cursor->at = after;
        in_parameters |= cursor->loose && byte == ';';
        if (!in_parameters)
            return cursor->loose ? tolower(byte) : byte;
    }
    return -1;
}

static bool segments_match(Cursor *path, Cursor *prefix) {
    if (prefix->at[0] == '*' && (prefix->at + 1 == prefix->end || prefix->at[1] == '/')) {
        prefix->at++;
        bool is_empty = true;
        while (segment_byte(path) >= 0)
            is_empty = false;
        return !is_empty;
    }
    for (;;) {
        int expected = segment_byte(prefix);
        if (segment_byte(path) != expected)
            return false;
        if (expected < 0)
            return true;
    }
}

static bool match(const char *target, const char *prefix_text, bool loose) {
    Cursor path = {target, target + path_length(target), loose};
    Cursor prefix = {prefix_text, prefix_text + strlen(prefix_text), loose};
    if (prefix.end > prefix.at && prefix.end[-1] == '/')
        prefix.end--;
    while (prefix.at < prefix.end) {
        if (path.at == path.end || next_byte(&path.at) != next_byte(&prefix.at) ||
            !segments_match(&path, &prefix))
            return false;
    }
    return true;
}

bool path_has_prefix(const char *target, const char *prefix) {
    return match(target, prefix, false);
}

bool path_resembles_prefix(const char *target, const char *prefix) {
    return match(target, prefix, false) || match(target, prefix, true);
}
