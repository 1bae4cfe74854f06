/* Master keys, and sealing values under them with AES-256-GCM.
 *
 * A sealed value is "v1.KEY_ID.BASE64URL(nonce, ciphertext, tag)". Its context is authenticated
 * too, so it opens only in the place for which it was sealed. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define KEYRING_KEYS_MAX 8

typedef struct MasterKey {
    uint8_t bytes[32];
    char id[17];
} MasterKey;

/* The first key seals, and any of them opens. */
typedef struct Keyring {
    MasterKey keys[KEYRING_KEYS_MAX];
    size_t count;
} Keyring;

/* Keys of 32 bytes in base64, between commas or white space. A line that starts with # is skipped.
 */
int keyring_parse(const char *text, Keyring *ret, Error *error);
char *keyring_format(const Keyring *keyring);
/* Puts a new random key first. */
int keyring_add_key(Keyring *keyring, Error *error);
void keyring_wipe(Keyring *keyring);

int keyring_seal(const Keyring *keyring, const char *context, const char *value, char **ret,
                 Error *error);
int keyring_open(const Keyring *keyring, const char *context, const char *sealed, char **ret,
                 Error *error);
/* Whether the first key sealed it. */
bool keyring_is_current(const Keyring *keyring, const char *sealed);
