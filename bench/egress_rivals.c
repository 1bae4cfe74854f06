#include "bench/egress_rivals.h"

#include "base/file.h"
#include "base/subprocess.h"
#include "base/task.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_MS 60000

/* HAProxy inherits its listeners, and so their options. The others bind the port themselves. */
#define RAW_FD 100
#define TLS_FD 101

typedef struct Listeners {
    int raw, tls;
} Listeners;

static void listeners_close(Listeners *listeners) {
    close_at(&listeners->raw);
    close_at(&listeners->tls);
}

static int listeners_open(Listeners *listeners, Rival *rival, Error *error) {
    listeners->raw = listen_on_loopback(&rival->raw_port, error);
    listeners->tls = listen_on_loopback(&rival->tls_port, error);
    return listeners->raw < 0 ? listeners->raw : listeners->tls;
}

static bool is_listening(uint16_t port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

static int launch(Rival *rival, Listeners *listeners, const char *const *argv, Error *error) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (listeners->tls >= 0) {
        posix_spawn_file_actions_adddup2(&actions, listeners->raw, RAW_FD);
        posix_spawn_file_actions_adddup2(&actions, listeners->tls, TLS_FD);
    }
    AUTO_FREE char *path = program_find(argv[0]);
    int failure = path
                      ? posix_spawn(&rival->pid, path, &actions, NULL, (char *const *)argv, environ)
                      : ENOENT;
    posix_spawn_file_actions_destroy(&actions);
    listeners_close(listeners);
    if (failure)
        return error_set(error, failure, "cannot run %s: %s", argv[0], strerror(failure));
    for (Deadline deadline = deadline_in(START_MS); !is_listening(rival->tls_port);) {
        if (waitpid(rival->pid, NULL, WNOHANG) != 0)
            rival->pid = 0;
        if (!rival->pid || task_sleep(20) < 0 || clock_monotonic_ms() > deadline)
            return error_set(error, EIO, "%s did not start", argv[0]);
    }
    return 0;
}

int haproxy_start(const RivalSetup *setup, Rival *ret, Error *error) {
    CLEANUP(listeners_close) Listeners listeners;
    TRY(listeners_open(&listeners, ret, error));
    AUTO_FREE char *path = xasprintf("%s/haproxy.cfg", setup->folder);
    AUTO_FREE char *text = xasprintf(
        "global\n nbthread 1\n maxconn 400\n tune.pipesize 524288\n"
        "defaults\n timeout connect 10s\n timeout client 60s\n timeout server 60s\n"
        "listen raw\n mode tcp\n option splice-request\n option splice-response\n"
        " bind fd@%d\n server origin 127.0.0.1:%u\n"
        "listen inject\n mode http\n bind fd@%d ssl crt %s/identity.pem\n"
        " http-request set-header Authorization \"Bearer " LOAD_TOKEN "\"\n"
        " server origin 127.0.0.1:%u ssl verify required ca-file %s/ca.pem verifyhost " LOAD_HOST
        "\n",
        RAW_FD, setup->origin->raw_port, TLS_FD, setup->folder, setup->origin->tls_port,
        setup->folder);
    TRY(file_replace(path, text, strlen(text), 0600, error));
    return launch(ret, &listeners, (const char *const[]){"haproxy", "-db", "-f", path, NULL},
                  error);
}

int nginx_start(const RivalSetup *setup, Rival *ret, Error *error) {
    CLEANUP(listeners_close) Listeners listeners;
    TRY(listeners_open(&listeners, ret, error));
    listeners_close(&listeners);
    AUTO_FREE char *path = xasprintf("%s/nginx.conf", setup->folder);
    AUTO_FREE char *text = xasprintf(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        "http { access_log off; keepalive_requests 100000000;\n"
        " client_body_temp_path t1; proxy_temp_path t2; fastcgi_temp_path t3;\n"
        " uwsgi_temp_path t4; scgi_temp_path t5;\n"
        " upstream origin { server 127.0.0.1:%u; keepalive 64; keepalive_requests 100000000; }\n"
        " server { listen 127.0.0.1:%u ssl; ssl_protocols TLSv1.3;\n"
        "  ssl_certificate identity.pem; ssl_certificate_key identity.pem;\n"
        "  location / { proxy_pass https://origin; proxy_http_version 1.1;\n"
        "   proxy_ssl_protocols TLSv1.3; proxy_ssl_verify on; proxy_ssl_name " LOAD_HOST ";\n"
        "   proxy_ssl_trusted_certificate ca.pem; proxy_set_header Connection \"\";\n"
        "   proxy_set_header Authorization \"Bearer " LOAD_TOKEN "\"; } } }\n",
        setup->origin->tls_port, ret->tls_port);
    TRY(file_replace(path, text, strlen(text), 0600, error));
    return launch(
        ret, &listeners,
        (const char *const[]){"nginx", "-e", "stderr", "-p", setup->folder, "-c", path, NULL},
        error);
}

int mitmproxy_start(const RivalSetup *setup, Rival *ret, Error *error) {
    CLEANUP(listeners_close) Listeners listeners;
    TRY(listeners_open(&listeners, ret, error));
    AUTO_FREE char *mode =
        xasprintf("--mode=reverse:https://" LOAD_HOST ":%u", setup->origin->tls_port);
    AUTO_FREE char *port = xasprintf("--listen-port=%u", ret->tls_port);
    AUTO_FREE char *home = xasprintf("--set=confdir=%s/mitmproxy", setup->folder);
    AUTO_FREE char *trust =
        xasprintf("--set=ssl_verify_upstream_trusted_ca=%s/ca.pem", setup->folder);
    listeners_close(&listeners);
    const char *inject = "--modify-headers=/~q/Authorization/Bearer " LOAD_TOKEN;
    return launch(ret, &listeners,
                  (const char *const[]){"mitmdump", "--quiet", "--listen-host=127.0.0.1",
                                        "--set=connection_strategy=lazy", mode, port, home, trust,
                                        inject, NULL},
                  error);
}

void rival_stop(Rival *rival) {
    if (rival->pid <= 0)
        return;
    kill(rival->pid, SIGKILL);
    waitpid(rival->pid, NULL, 0);
    rival->pid = 0;
}
