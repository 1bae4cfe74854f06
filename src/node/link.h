/* The node's connections with control. */
#pragma once

#include "wire/mux.h"

/* Serves each connection to the socket with `handler`. */
int link_listen(const char *socket_path, StreamHandler *handler, Error *error);
void link_stop(void);

/* Opens a stream to control, waiting until the deadline for it to be connected. */
int link_open(const json_t *request, Deadline deadline, Stream **ret, Error *error);
int link_call(const json_t *request, Deadline deadline, json_t **ret, Error *error);
