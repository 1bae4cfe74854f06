/* Judges one connection by its first bytes, then splices it, inspects it or refuses it. */
#pragma once

#include "gateway/audit.h"
#include "gateway/destination.h"
#include "gateway/tcp/sniff.h"

typedef enum Passage {
    PASSAGE_UNDECIDED,
    PASSAGE_SPLICED,
    PASSAGE_INSPECTED, /* each request is judged */
    PASSAGE_TUNNELED,  /* TLS was opened, and what it carries is not HTTP */
} Passage;

typedef struct Route {
    int fd;
    Destination destination;
    Opening opening;
    Passage passage;
    bool is_revoked;
    Refusal refusal;
} Route;

/* Returns when the connection is over. The caller closes what is left of the descriptors. */
void route_serve(Route *route);
/* Whether the current policy would have treated it the same way. If not, cancel its task. */
bool route_still_holds(Route *route);
