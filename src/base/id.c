#include "base/id.h"

#include "base/clock.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static const char hex_digits[] = "0123456789abcdef";

void random_bytes(void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t got = getrandom((char *)bytes + done, length - done, 0);
        if (got < 0 && errno != EINTR)
            abort();
        done += got > 0 ? (size_t)got : 0;
    }
}

void hex_encode(char *text, const void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = ((const uint8_t *)bytes)[i];
        text[2 * i] = hex_digits[byte >> 4];
        text[2 * i + 1] = hex_digits[byte & 15];
    }
    text[2 * length] = '\0';
}

void random_hex(char *text, size_t bytes) {
    random_bytes(text, 2 * bytes);
    for (size_t i = 0; i < 2 * bytes; i++)
        text[i] = hex_digits[text[i] & 15];
    text[2 * bytes] = '\0';
}

Id id_new(const char *prefix) {
    /* The 12 bits after the time count the ids of one millisecond (RFC 9562, method 1). */
    static _Thread_local uint64_t last;
    uint64_t now = (uint64_t)clock_unix_ms() << 12;
    last = now > last ? now : last + 1;
    uint64_t random = 0;
    random_bytes(&random, sizeof random);
    Id id;
    snprintf(id.text, sizeof id.text,
             "%s%08" PRIx64 "-%04" PRIx64 "-7%03" PRIx64 "-%04" PRIx64 "-%012" PRIx64, prefix,
             last >> 28, last >> 12 & 0xffff, last & 0xfff, 0x8000 | random >> 50,
             random & 0xffffffffffff);
    return id;
}

bool id_is_valid(const char *text, const char *prefix) {
    const char *uuid = text_after(text, prefix);
    if (!uuid || strlen(uuid) != 36)
        return false;
    for (int i = 0; i < 36; i++) {
        bool dash = i == 8 || i == 13 || i == 18 || i == 23;
        if (dash ? uuid[i] != '-' : !strchr(hex_digits, uuid[i]))
            return false;
    }
    return true;
}

Id id_from(const char *text) {
    Id id = {0};
    TEXT_COPY(id.text, text);
    return id;
}
