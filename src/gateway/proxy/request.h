/* One inspected request. proxy/admission.c takes it as far as sending its head, and proxy/request.c
 * relays the rest. It runs in callbacks, and gets a task only if it has to wait for a credential, a
 * connection or its own body. */
#pragma once

#include "gateway/audit.h"
#include "gateway/proxy/mask.h"
#include "gateway/proxy/session.h"

typedef struct Request {
    Session *session;
    HttpStream *guest, *upstream;
    HostName claimed_name;
    PolicyQuery query; /* with the target as the guest sent it */
    Dialed dialed;     /* the upstream's address */
    Policy *policy;    /* that allowed it, and holds the bindings */
    const Binding *bindings[POLICY_BINDINGS_PER_REQUEST_MAX];
    AuditEntry audit;
    int64_t arrived_ms;

    Task *task;
    Condition guest_changed;
    bool is_abandoned, was_retried;
    struct evbuffer *body; /* read whole, for a signature */
    size_t body_bytes;

    bool is_masked;
    Masker masker;
    struct event *release_timer;

    LIST_ENTRY(Request) in_session, in_gateway;
} Request;

/* Takes over the stream. */
void request_start(Session *session, HttpStream *stream);
/* Cuts the session's requests off. Each leaves its list soon, and wakes the session then. */
void requests_abandon(Session *session);
/* Cuts off the requests that the current policy denies, or whose credential it no longer binds. */
void requests_enforce(void);

/* The checks that no policy can change. */
int admission_check(Request *request, Refusal *refusal);
/* Judges the request, adds its credentials and sends its head. -EWOULDBLOCK, with nothing changed,
 * if that means waiting and the caller is not the request's task. */
int admission_send(Request *request, Refusal *refusal);
/* Frees `body`. */
void admission_done(Request *request);
