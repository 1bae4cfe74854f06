/* Who may use a route. */
#pragma once

#include "api/native/route.h"

#define ATTACH_TOKEN_PREFIX "dpt_"

/* Checks the credential that the call's route needs, or an API key if it has no route. */
int access_check(Call *call, Error *error);
/* Sets the call's session and sandbox, given the session's token or its tenant's API key. */
int access_check_session(Call *call, const char *secret, Error *error);
/* The attach token among a WebSocket's subprotocols, for the caller to free, or NULL. */
char *access_subprotocol_token(const Call *call);
