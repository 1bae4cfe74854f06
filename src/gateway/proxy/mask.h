/* Overwrites secrets with as many asterisks in what upstreams send back, so lengths stay true. */
#pragma once

#include "http/head.h"

#include <event2/buffer.h>

/* From now on the secret is masked: raw, percent-encoded, JSON-escaped, in hex, and in base64 at
 * any alignment. The oldest is forgotten after 256 others. Fewer than 4 bytes are not worth it. */
void mask_add_secret(const char *raw);
void mask_forget_all(void);

void mask_fields(HttpFields *fields);

/* One body's state. Zero is a fresh one. */
typedef struct Masker {
    uint8_t *tail; /* the end of the input so far, which may turn out to start a secret */
    size_t tail_length;
    size_t tail_released;
} Masker;

/* Drains `input` into `output`, but for the tail. */
void masker_run(Masker *masker, struct evbuffer *input, struct evbuffer *output);
/* Whether a few bytes are held that masker_release may give up early. A message of a conversation
 * can end in a secret's first letters by chance, and must not wait for the next one. The rest of a
 * secret is still masked after that. */
bool masker_holds_little(const Masker *masker);
void masker_release(Masker *masker, struct evbuffer *output);
void masker_done(Masker *masker);
