/* The values behind bindings, fetched from control when first needed and kept for as long as it
 * says. */
#pragma once

#include "policy/policy.h"

/* Control's reply (see wire/egress.h), or NULL unless it was still good at `since_ms`. Valid until
 * the caller waits. */
const json_t *credentials_find(const Binding *binding, int64_t since_ms);
/* After this, look again: the policy may have changed meanwhile. */
int credentials_fetch(const Binding *binding, Error *error);
/* Also discards those that are on their way. Their values stay masked. */
void credentials_forget(void);

/* A host that was once sent a credential can echo it in any later response. */
void credentials_note_recipient(const char *host);
bool credentials_were_sent_to(const char *host);
