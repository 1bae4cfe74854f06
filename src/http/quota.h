/* Divides a server's requests at once among their owners, so that no one owner can hold them all.
 */
#pragma once

#include "http/exchange.h"

/* Counted apart, so that visitors of an owner's ports cannot shut it out of the API. */
typedef enum QuotaKind {
    QUOTA_API,   /* half of the server's requests */
    QUOTA_PORTS, /* a quarter */
    QUOTA_KINDS,
} QuotaKind;

void quota_set_total(size_t requests_max);
/* Counts the exchange against `owner`, in place of any earlier claim. -EUSERS if that is full. */
int quota_claim(const Exchange *exchange, const char *owner, QuotaKind kind, Error *error);
/* Fine without a claim. */
void quota_release(const Exchange *exchange);
