#include "secrets/url.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

char *percent_encode(const char *text, size_t length, const char *kept) {
    char *encoded = xcalloc(length * 3 + 1, 1);
    char *out = encoded;
    for (size_t i = 0; i < length; i++) {
        unsigned char c = text[i];
        if (c != 0 && c < 0x80 && (isalnum(c) || strchr("-._~", c) || strchr(kept, c)))
            *out++ = (char)c;
        else
            out += snprintf(out, 4, "%%%02X", c);
    }
    return encoded;
}
