/* The WebSocket of a session: its events one way, and input and control frames the other. */
#pragma once

#include "api/native/route.h"

RouteHandler attach_websocket;
