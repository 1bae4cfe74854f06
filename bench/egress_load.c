#include "bench/egress_load.h"

#include "base/clock.h"
#include "base/offload.h"

#include <net/if.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CONNECTIONS_MAX 64
#define PATIENCE_SECONDS 20

typedef struct Client {
    Load *load;
    SSL_CTX *tls;
    SSL *sessions[CONNECTIONS_MAX];
    int fds[CONNECTIONS_MAX];
    int count;
    char request[256];
    Error *error;
    int result;
} Client;

static double seconds_on(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Called at the start and at the end, it leaves the differences. */
static void toggle_stopwatch(Load *load) {
    clockid_t proxy_clock = CLOCK_MONOTONIC;
    clock_getcpuclockid(load->proxy, &proxy_clock);
    load->seconds = seconds_on(CLOCK_MONOTONIC) - load->seconds;
    load->proxy_cpu_seconds = seconds_on(proxy_clock) - load->proxy_cpu_seconds;
}

static int add_connection(Client *client) {
    const Load *load = client->load;
    int fd = client->fds[client->count++] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_errno(client->error, "cannot make a socket");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = PATIENCE_SECONDS},
               sizeof(struct timeval));
    if (load->namespace_fd >= 0) {
        /* In the sandbox's namespace, answers also pass the redirect, which takes only these. */
        setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &(int){1}, sizeof(int));
        ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP});
    }
    if (connect(fd, (const struct sockaddr *)&load->target, sizeof load->target) < 0)
        return error_errno(client->error, "cannot connect to the proxy");
    if (load->kind == LOAD_RAW_BULK)
        return 0;
    SSL *ssl = client->sessions[client->count - 1] = SSL_new(client->tls);
    SSL_set_fd(ssl, fd);
    SSL_set_tlsext_host_name(ssl, LOAD_HOST);
    SSL_set_alpn_protos(ssl, (const uint8_t *)"\x08http/1.1", 9);
    return SSL_connect(ssl) == 1 ? 0 : error_set(client->error, EPROTO, "the handshake failed");
}

static int cut_short(const Client *client) {
    return error_set(client->error, EPROTO, "the proxy cut a response short");
}

static void send_request(const Client *client, int index) {
    SSL_write(client->sessions[index], client->request, (int)strlen(client->request));
}

static int read_response(const Client *client, int index) {
    char text[16 * KIB + 1];
    int length = SSL_read(client->sessions[index], text, sizeof text - 1);
    text[length > 0 ? length : 0] = '\0';
    const char *size = strcasestr(text, "content-length:"), *body = strstr(text, "\r\n\r\n");
    if (!size || !body || strncmp(text, "HTTP/1.1 200", 12) != 0)
        return error_set(client->error, EPROTO, "the proxy answered \"%.300s\"", text);
    int64_t left = strtoll(strchr(size, ':') + 1, NULL, 10) - (text + length - body - 4);
    for (; left > 0 && length > 0; left -= length)
        length = SSL_read(client->sessions[index], text, sizeof text - 1);
    return length > 0 ? 0 : cut_short(client);
}

/* Keeps one request under way on every connection. */
static int run_requests(Client *client) {
    Load *load = client->load;
    for (int i = 0; i < client->count; i++) {
        send_request(client, i);
        TRY(read_response(client, i));
    }
    toggle_stopwatch(load);
    for (int i = 0; i < client->count; i++)
        send_request(client, i);
    Deadline end = deadline_in(load->milliseconds);
    for (bool is_last = false; !is_last; load->units += client->count) {
        is_last = clock_monotonic_ms() >= end;
        for (int i = 0; i < client->count; i++) {
            TRY(read_response(client, i));
            if (!is_last)
                send_request(client, i);
        }
    }
    return 0;
}

static int run_bulk(Client *client) {
    static char discarded[MIB];
    toggle_stopwatch(client->load);
    client->load->units = LOAD_BULK_BYTES / 1e6;
    if (client->load->kind == LOAD_TLS_BULK) {
        send_request(client, 0);
        return read_response(client, 0);
    }
    ssize_t got = write(client->fds[0], "", 1);
    for (int64_t left = LOAD_BULK_BYTES; left > 0 && got > 0; left -= got)
        got = recv(client->fds[0], discarded, sizeof discarded, MSG_TRUNC);
    return got > 0 ? 0 : cut_short(client);
}

static int run(Client *client) {
    Load *load = client->load;
    sched_setaffinity(0, sizeof *load->cpus, load->cpus);
    if (load->namespace_fd >= 0 && setns(load->namespace_fd, CLONE_NEWNET) < 0)
        return error_errno(client->error, "cannot enter the sandbox's namespace");
    while (client->count < load->connections && client->count < CONNECTIONS_MAX)
        TRY(add_connection(client));
    TRY(load->kind == LOAD_REQUESTS ? run_requests(client) : run_bulk(client));
    toggle_stopwatch(load);
    return 0;
}

static void *run_and_exit(void *argument) {
    Client *client = argument;
    client->result = run(client);
    return NULL;
}

/* A thread of its own, as it changes namespace and affinity. */
static int run_on_new_thread(void *argument) {
    Client *client = argument;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_and_exit, client) != 0)
        return error_set(client->error, EAGAIN, "cannot start a thread");
    pthread_join(thread, NULL);
    return client->result;
}

int load_run(Load *load, Error *error) {
    Client client = {.load = load, .tls = SSL_CTX_new(TLS_client_method()), .error = error};
    SSL_CTX_set_read_ahead(client.tls, 1);
    snprintf(client.request, sizeof client.request,
             "GET /%s HTTP/1.1\r\nHost: " LOAD_HOST ":%u\r\nUser-Agent: airlock-bench\r\n"
             "Accept: application/json\r\nAuthorization: Bearer placeholder\r\n\r\n",
             load->kind == LOAD_TLS_BULK ? "bulk" : "v1/items?page=2", load->origin_port);
    int result = offload(run_on_new_thread, &client);
    for (int i = 0; i < client.count; i++) {
        SSL_free(client.sessions[i]);
        close_at(&client.fds[i]);
    }
    SSL_CTX_free(client.tls);
    return result;
}
