/* OpenSSL between buffers of ciphertext and plaintext. It never touches a socket. */
#pragma once

#include "base/error.h"

#include <event2/buffer.h>
#include <openssl/types.h>

typedef struct TlsLayer {
    SSL *ssl;
    struct evbuffer *incoming, *outgoing; /* ciphertext */
    bool is_established;
    bool is_suspended; /* by one of the owner's handshake callbacks */
    bool peer_closed;
} TlsLayer;

/* Takes over `ssl`. */
TlsLayer *tls_layer_new(SSL *ssl);
void tls_layer_free(TlsLayer *layer);
/* Advances the handshake, then decrypts all that has come. */
int tls_layer_decrypt(TlsLayer *layer, struct evbuffer *plain, Error *error);
/* Encrypts until `outgoing` holds `outgoing_max`. */
int tls_layer_encrypt(TlsLayer *layer, struct evbuffer *plain, size_t outgoing_max, Error *error);
void tls_layer_shutdown(TlsLayer *layer);
