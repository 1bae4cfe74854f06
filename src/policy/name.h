/* Host names in the one form that policy, dialing and certificates all use. */
#pragma once

#include "policy/address.h"

#define HOST_NAME_LENGTH_MAX 253

/* Lower-case ASCII labels, with no trailing dot. */
typedef struct HostName {
    char text[HOST_NAME_LENGTH_MAX + 1];
} HostName;

/* Refuses NUL, non-ASCII, empty labels, and whatever a resolver could read as an address. */
bool host_name_parse(const char *text, size_t length, HostName *ret);
/* Whether `name` lies at any depth under `parent`, which does not itself count. */
bool host_name_is_under(const char *name, const char *parent);

/* 1 to 65535, with no sign or leading zero. */
bool port_parse(const char *text, size_t length, uint16_t *ret);

/* HOST or HOST:PORT, as in a Host header or a URL. */
typedef struct HostPort {
    bool is_address;
    HostName name; /* empty for an address */
    Address address;
    uint16_t port; /* 0 if absent */
} HostPort;

/* IPv6 needs brackets. Userinfo is refused. */
bool host_port_parse(const char *text, size_t length, HostPort *ret);
