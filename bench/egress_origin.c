#include "bench/egress_load.h"

#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define CONNECTIONS_MAX 256
#define FIRST_CONNECTION 3
#define BLOCK_BYTES 1000000
#define BODY_BYTES 1024

static char block[BLOCK_BYTES];

static bool send_bulk(int fd, SSL *ssl) {
    for (int64_t sent = 0; sent < LOAD_BULK_BYTES; sent += BLOCK_BYTES)
        if ((ssl ? SSL_write(ssl, block, BLOCK_BYTES) : write(fd, block, BLOCK_BYTES)) !=
            BLOCK_BYTES)
            return false;
    return true;
}

static bool serve_request(int fd, SSL *ssl) {
    char text[4096];
    int length = ssl ? SSL_read(ssl, text, sizeof text - 1) : (int)read(fd, text, sizeof text - 1);
    if (length <= 0 || !ssl)
        return length > 0 && send_bulk(fd, NULL);
    text[length] = '\0';
    bool is_bulk = strstr(text, "/bulk");
    length =
        snprintf(text, sizeof text,
                 "HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %lld\r\n\r\n",
                 strstr(text, "Bearer " LOAD_TOKEN) ? "200 OK" : "401 Unauthorized",
                 is_bulk ? (long long)LOAD_BULK_BYTES : BODY_BYTES);
    if (is_bulk)
        return SSL_write(ssl, text, length) > 0 && send_bulk(fd, ssl);
    memcpy(text + length, block, BODY_BYTES);
    return SSL_write(ssl, text, length + BODY_BYTES) > 0;
}

static void *serve(void *argument) {
    const Origin *origin = argument;
    struct pollfd fds[CONNECTIONS_MAX] = {{origin->listeners[0], POLLIN, 0},
                                          {origin->listeners[1], POLLIN, 0},
                                          {origin->stop_fd, POLLIN, 0}};
    SSL *sessions[CONNECTIONS_MAX] = {0};
    size_t count = FIRST_CONNECTION;
    for (bool is_stopping = false; !is_stopping;) {
        poll(fds, count, -1);
        is_stopping = fds[2].revents != 0;
        for (size_t i = count; i-- > FIRST_CONNECTION;) {
            if (!is_stopping && (!fds[i].revents || serve_request(fds[i].fd, sessions[i])))
                continue;
            SSL_free(sessions[i]);
            close(fds[i].fd);
            fds[i] = fds[--count];
            sessions[i] = sessions[count];
        }
        for (size_t is_tls = 0; is_tls < 2 && count < CONNECTIONS_MAX && !is_stopping; is_tls++) {
            int fd = fds[is_tls].revents ? accept4(fds[is_tls].fd, NULL, NULL, SOCK_CLOEXEC) : -1;
            if (fd < 0)
                continue;
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            sessions[count] = is_tls ? SSL_new(origin->tls) : NULL;
            if (is_tls && SSL_set_fd(sessions[count], fd))
                SSL_accept(sessions[count]); /* a failure shows at the first read */
            fds[count++] = (struct pollfd){fd, POLLIN, 0};
        }
    }
    return NULL;
}

int listen_on_loopback(uint16_t *ret_port, Error *error) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, CONNECTIONS_MAX) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return error_errno(error, "cannot listen on loopback");
    /* As on the gateway's listener, so that the others do not pay for the host's default alone. */
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    *ret_port = ntohs(address.sin_port);
    return take_fd(&fd);
}

int origin_start(Origin *origin, const char *identity, const cpu_set_t *cpus, Error *error) {
    static const char sample[] = "{\"id\": 1729, \"text\": \"Some words, as an API sends.\"}, ";
    for (size_t i = 0; i < BLOCK_BYTES; i++)
        block[i] = sample[i % (sizeof sample - 1)];
    *origin = (Origin){.listeners = {-1, -1}, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    origin->tls = SSL_CTX_new(TLS_server_method());
    if (!SSL_CTX_use_certificate_file(origin->tls, identity, SSL_FILETYPE_PEM) ||
        !SSL_CTX_use_PrivateKey_file(origin->tls, identity, SSL_FILETYPE_PEM))
        return error_set(error, EINVAL, "cannot load %s", identity);
    TRY(origin->listeners[0] = listen_on_loopback(&origin->raw_port, error));
    TRY(origin->listeners[1] = listen_on_loopback(&origin->tls_port, error));
    if (pthread_create(&origin->thread, NULL, serve, origin) != 0)
        return error_set(error, EAGAIN, "cannot start a thread");
    pthread_setaffinity_np(origin->thread, sizeof *cpus, cpus);
    return 0;
}

void origin_stop(Origin *origin) {
    if (!origin->tls)
        return;
    eventfd_write(origin->stop_fd, 1);
    if (origin->thread)
        pthread_join(origin->thread, NULL);
    close_at(&origin->stop_fd);
    close_at(&origin->listeners[0]);
    close_at(&origin->listeners[1]);
    SSL_CTX_free(TAKE(origin->tls));
}
