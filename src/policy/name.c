#include "policy/name.h"

#include <ctype.h>
#include <string.h>

#define LABEL_LENGTH_MAX 63

/* inet_aton, and so getaddrinfo, takes "127.1", "0x7f000001" and "017700000001" for addresses. */
static bool is_number(const char *label) {
    if (label[0] == '0' && label[1] == 'x')
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[strspn(label, "0123456789")] == '\0';
}

bool host_name_parse(const char *text, size_t length, HostName *ret) {
    if (length > 0 && text[length - 1] == '.')
        length--;
    if (length > HOST_NAME_LENGTH_MAX)
        return false;
    HostName name;
    size_t label = 0;
    for (size_t i = 0; i < length; i++) {
        unsigned char c = text[i];
        if (c == '.' && i > label)
            label = i + 1;
        else if (c >= 0x80 || !(isalnum(c) || c == '-' || c == '_') ||
                 i - label >= LABEL_LENGTH_MAX)
            return false;
        name.text[i] = (char)tolower(c);
    }
    name.text[length] = '\0';
    if (label == length || is_number(name.text + label))
        return false;
    memcpy(ret->text, name.text, length + 1);
    return true;
}

bool host_name_is_under(const char *name, const char *parent) {
    size_t length = strlen(name);
    size_t parent_length = strlen(parent);
    return length > parent_length + 1 && name[length - parent_length - 1] == '.' &&
           strcmp(name + length - parent_length, parent) == 0;
}

bool port_parse(const char *text, size_t length, uint16_t *ret) {
    if (length == 0 || length > 5 || text[0] == '0')
        return false;
    unsigned port = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < '0' || text[i] > '9')
            return false;
        port = port * 10 + (text[i] - '0');
    }
    if (port > UINT16_MAX)
        return false;
    *ret = port;
    return true;
}

bool host_port_parse(const char *text, size_t length, HostPort *ret) {
    HostPort authority = {0};
    const char *end = text + length;
    const char *rest = NULL;
    if (length > 0 && text[0] == '[') {
        const char *close = memchr(text, ']', length);
        if (!close || !memchr(text, ':', close - text) ||
            !address_parse(text + 1, close - text - 1, &authority.address))
            return false;
        authority.is_address = true;
        rest = close + 1;
    } else {
        const char *colon = memchr(text, ':', length);
        rest = colon ? colon : end;
        authority.is_address = !host_name_parse(text, rest - text, &authority.name);
        if (authority.is_address && !address_parse(text, rest - text, &authority.address))
            return false;
    }
    if (rest < end && (*rest != ':' || !port_parse(rest + 1, end - rest - 1, &authority.port)))
        return false;
    *ret = authority;
    return true;
}
