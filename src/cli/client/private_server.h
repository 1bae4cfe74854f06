/* A server on the data folder that runs only while commands need one. They share it, and it stops
 * after the last of them, however that one ends. */
#pragma once

#include "cli/client/client.h"

typedef struct PrivateServer PrivateServer;

/* Connects to the server on the data folder, starting a private one if there is none. */
int private_server_join(PrivateServer **ret, Client **ret_client, Error *error);
/* Waits until a create would succeed, and shows the server's log if that takes long. */
int private_server_await_ready(PrivateServer *server, Client *client, Error *error);
/* The last user waits until the server has stopped. NULL is fine. */
void private_server_leave(PrivateServer *server);
