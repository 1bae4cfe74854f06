/* The log of decisions, sent to control in batches and at a limited rate. */
#pragma once

#include "base/task.h"
#include "gateway/refusal.h"
#include "gateway/tcp/splice.h"

#include <event2/buffer.h>

/* Everything is borrowed, and what does not apply is zero. */
typedef struct AuditEntry {
    const char *kind;
    const char *protocol;
    const PolicyQuery *query;
    const char *layer, *rule; /* that allowed it */
    const Binding *const *bindings;
    size_t binding_count;
    int status;
    Traffic traffic;

    int64_t began_ms;
    bool is_unreported;
    LIST_ENTRY(AuditEntry) link;
} AuditEntry;

/* Something allowed has begun. If it lasts, it is also logged while it is still open. */
void audit_begin(AuditEntry *entry);
/* Logs the outcome, with or without audit_begin. `refusal` is NULL if all went well. */
void audit_end(AuditEntry *entry, const Refusal *refusal);
/* Waits until control has all that was logged. */
void audit_flush(Deadline deadline);

/* The latest refusals, one a line, for a guest whose protocol had no room for the reason. */
void audit_list_refusals(struct evbuffer *text);
