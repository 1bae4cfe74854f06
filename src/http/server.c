#include "http/server.h"

#include "base/log.h"
#include "base/socket.h"
#include "base/text.h"
#include "http/tcp.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#define ACCEPT_PAUSE_MS 100

typedef struct Client {
    HttpServer *server;
    HttpConnection *connection;
    char peer[INET6_ADDRSTRLEN];
    TAILQ_ENTRY(Client) in_server;
} Client;

/* It may outlive its client. */
typedef struct Request {
    HttpServer *server;
    HttpStream *stream;
    Task *task;
    char peer[INET6_ADDRSTRLEN];
    bool is_tls;
    LIST_ENTRY(Request) in_server;
} Request;

struct HttpServer {
    HttpServerOptions options;
    int listener;
    Task *acceptor;
    TAILQ_HEAD(, Client) clients; /* by their last request, oldest first */
    size_t client_count;
    LIST_HEAD(, Request) requests;
    size_t request_count;
    Condition request_ended;
};

static void serve_request(void *argument) {
    AUTO_FREE Request *request = argument;
    HttpServer *server = request->server;
    exchange_serve(request->stream, request->peer, request->is_tls, server->options.handler,
                   server->options.context);
    LIST_REMOVE(request, in_server);
    server->request_count--;
    task_release(request->task);
    condition_wake(&server->request_ended);
}

static void on_request(void *context, HttpStream *stream) {
    Client *client = context;
    HttpServer *server = client->server;
    TAILQ_REMOVE(&server->clients, client, in_server);
    TAILQ_INSERT_TAIL(&server->clients, client, in_server);
    /* HTTP/2 multiplies connections, and each request needs a stack. */
    if (server->request_count >= server->options.connections_max) {
        http_stream_respond_text(stream, 503, "text/plain", "too many requests at once\n");
        http_stream_close(stream);
        return;
    }
    server->request_count++;
    Request *request = NEW(Request);
    request->server = server;
    request->stream = stream;
    request->is_tls = transport_ssl(http_connection_transport(client->connection)) != NULL;
    TEXT_COPY(request->peer, client->peer);
    LIST_INSERT_HEAD(&server->requests, request, in_server);
    request->task = task_start(serve_request, request);
}

static void drop_client(Client *client) {
    TAILQ_REMOVE(&client->server->clients, client, in_server);
    client->server->client_count--;
    http_connection_free(client->connection);
    free(client);
}

static void on_ended(void *context, const Error *cause) {
    Client *client = context;
    if (cause)
        log_debug("client %s: %s", client->peer, cause->message);
    drop_client(client);
}

static SSL *new_tls(void *context) {
    const HttpServerOptions *options = &((Client *)context)->server->options;
    return options->new_tls(options->context);
}

static bool drop_idlest_client(HttpServer *server) {
    Client *client;
    TAILQ_FOREACH (client, &server->clients, in_server) {
        if (http_connection_is_idle(client->connection) &&
            transport_unsent(http_connection_transport(client->connection)) == 0) {
            drop_client(client);
            return true;
        }
    }
    return false;
}

static void turn_away(int fd) {
    static const char response[] = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\n"
                                   "Connection: close\r\nContent-Length: 21\r\n\r\n"
                                   "too many connections\n";
    send(fd, response, sizeof(response) - 1, MSG_NOSIGNAL);
    close(fd);
}

static void add_client(HttpServer *server, int fd) {
    Client *client = NEW(Client);
    client->server = server;
    TEXT_COPY(client->peer, tcp_peer_address(fd).host);
    HttpOptions options = {.version = HTTP_VERSION_SNIFF,
                           .limits = server->options.limits,
                           .new_tls = server->options.new_tls ? new_tls : NULL,
                           .request = on_request,
                           .ended = on_ended,
                           .context = client};
    client->connection = http_connection_new(transport_new(fd), &options);
    TAILQ_INSERT_TAIL(&server->clients, client, in_server);
    server->client_count++;
}

static void accept_clients(void *argument) {
    HttpServer *server = argument;
    while (!task_is_cancelled()) {
        Error error;
        int fd = socket_accept(server->listener, FOREVER, &error);
        if (fd >= 0) {
            if (server->client_count < server->options.connections_max ||
                drop_idlest_client(server))
                add_client(server, fd);
            else
                turn_away(fd);
            task_yield();
        } else if (fd != -ECANCELED && !(fd == -EMFILE && drop_idlest_client(server))) {
            log_warning("%s", error.message);
            task_sleep(ACCEPT_PAUSE_MS);
        }
    }
}

int http_server_start(const HttpServerOptions *options, HttpServer **ret, Error *error) {
    int listener = tcp_listen(options->listen, error);
    TRY(listener);
    HttpServer *server = NEW(HttpServer);
    server->options = *options;
    if (options->connections_max == 0)
        server->options.connections_max = HTTP_CONNECTIONS_DEFAULT;
    server->listener = listener;
    TAILQ_INIT(&server->clients);
    server->acceptor = task_start(accept_clients, server);
    *ret = server;
    return 0;
}

int http_server_port(const HttpServer *server) {
    return tcp_local_address(server->listener).port;
}

void http_server_stop(HttpServer *server) {
    if (!server)
        return;
    TASK_SHIELD;
    task_stop(server->acceptor);
    close(server->listener);
    while (!TAILQ_EMPTY(&server->clients))
        drop_client(TAILQ_FIRST(&server->clients));
    Request *request;
    LIST_FOREACH (request, &server->requests, in_server)
        task_cancel(request->task);
    while (!LIST_EMPTY(&server->requests))
        condition_wait(&server->request_ended, FOREVER);
    free(server);
}
