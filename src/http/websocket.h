/* WebSocket messages over an exchange, in either role. One task may send while another receives.
 * Pings are answered while a task is receiving. */
#pragma once

#include "http/client.h"

#define WEBSOCKET_MESSAGE_MAX (1 * MIB)
#define WEBSOCKET_CLOSE_NORMAL 1000
#define WEBSOCKET_CLOSE_FAILURE 1011

typedef struct WebSocket WebSocket;

/* Valid until the next receive. Text is valid UTF-8. Either kind ends in an extra NUL. */
typedef struct WebSocketMessage {
    bool is_text;
    const uint8_t *bytes;
    size_t length;
} WebSocketMessage;

bool websocket_is_requested(const Exchange *exchange);
/* Answers 101, or gives -EINVAL and leaves the response to the caller. `subprotocol`, which may be
 * NULL, is granted if the client offered it. */
int websocket_accept(Exchange *exchange, const char *subprotocol, WebSocket **ret, Error *error);
/* Fails as http_dial_upgrade does. */
int websocket_connect(const HttpDial *dial, Deadline deadline, WebSocket **ret, Error *error);

/* Before the first receive: a lower limit for the first message, whose sender is not known yet. */
void websocket_limit_first_message(WebSocket *socket, size_t length_max);
/* 1 with a message, or 0 once the peer has sent its close frame. */
int websocket_receive(WebSocket *socket, WebSocketMessage *ret, Error *error);
int websocket_send_binary(WebSocket *socket, const void *bytes, size_t length, Error *error);
int websocket_send_text(WebSocket *socket, const char *text, Error *error);
/* Keeps proxies from timing out, and finds a peer that has died. */
int websocket_send_ping(WebSocket *socket, Error *error);
/* Sends the close frame, without waiting. `reason` may be NULL, and is cut to fit. */
void websocket_close(WebSocket *socket, int code, const char *reason);
/* What the peer's close frame said. */
int websocket_close_code(const WebSocket *socket);
const char *websocket_close_reason(const WebSocket *socket);
/* Closes normally if that has not happened yet. NULL is fine. */
void websocket_free(WebSocket *socket);
DEFINE_CLEANUP(WebSocket, websocket_free)
#define AUTO_WEBSOCKET CLEANUP(websocket_free_at)
