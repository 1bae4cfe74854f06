/* The two ends of the egress benchmark: a server and a client on threads, both as lean as can be,
 * so that the proxy between them is what is measured. */
#pragma once

#include "base/error.h"

#include <netinet/in.h>
#include <sched.h>

#define LOAD_HOST "localhost"
#define LOAD_TOKEN "benchmark-token-0123456789abcdef"
#define LOAD_BULK_BYTES INT64_C(1000000000)

typedef struct Origin {
    uint16_t raw_port, tls_port; /* on 127.0.0.1 */
    int listeners[2], stop_fd;
    struct ssl_ctx_st *tls;
    pthread_t thread;
} Origin;

/* `identity` is a PEM file with a key and a certificate. Requests must carry LOAD_TOKEN. */
int origin_start(Origin *origin, const char *identity, const cpu_set_t *cpus, Error *error);
void origin_stop(Origin *origin);
/* Returns the socket, and writes the port that it got. */
int listen_on_loopback(uint16_t *ret_port, Error *error);

typedef enum LoadKind {
    LOAD_RAW_BULK, /* LOAD_BULK_BYTES over TCP */
    LOAD_TLS_BULK, /* the same in one HTTPS response */
    LOAD_REQUESTS, /* small HTTPS requests on many connections */
} LoadKind;

typedef struct Load {
    LoadKind kind;
    int namespace_fd; /* to connect from, or -1 */
    struct sockaddr_in target;
    uint16_t origin_port;
    int connections;
    int64_t milliseconds;
    const cpu_set_t *cpus;
    pid_t proxy;

    /* Results, without setting up. */
    double units; /* MB or requests */
    double seconds, proxy_cpu_seconds;
} Load;

/* The calling task waits. */
int load_run(Load *load, Error *error);
