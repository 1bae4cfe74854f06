#include "gateway/tcp/reply.h"

#include "base/socket.h"
#include "gateway/audit.h"
#include "http/head.h"

#include <openssl/ssl.h>
#include <string.h>

#define LINGER_MS 2000

/* Closing with input unread would be a reset, which can overtake the reply. */
static void send_and_linger(int fd, const void *bytes, size_t length) {
    Deadline deadline = deadline_in(LINGER_MS);
    char unread[4096];
    if (fd_send(fd, bytes, length, deadline, NULL) < 0 || shutdown(fd, SHUT_WR) < 0)
        return;
    while (fd_receive(fd, unread, sizeof unread, deadline, NULL) > 0 && task_yield() == 0 &&
           clock_monotonic_ms() < deadline) {
    }
}

static void send_text(int fd, int status, const char *rule, const char *text) {
    AUTO_FREE char *field = *rule ? xasprintf(REFUSAL_RULE_HEADER ": %s\r\n", rule) : xstrdup("");
    AUTO_FREE char *response =
        xasprintf("HTTP/1.1 %d %s\r\n%sContent-Type: text/plain; charset=utf-8\r\n"
                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  status, http_status_text(status), field, strlen(text), text);
    send_and_linger(fd, response, strlen(response));
}

void reply_with_refusal(int fd, Protocol protocol, const Refusal *refusal) {
    if (protocol == PROTOCOL_HTTP) {
        AUTO_FREE char *line = xasprintf("%s\n", refusal->text.sentence);
        send_text(fd, refusal->status, refusal->text.rule, line);
    } else if (protocol == PROTOCOL_TLS) {
        uint8_t reason = refusal->text.rule[0] ? SSL_AD_ACCESS_DENIED : SSL_AD_INTERNAL_ERROR;
        uint8_t alert[] = {SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_FATAL, reason};
        send_and_linger(fd, alert, sizeof alert);
    } else {
        socket_abort_on_close(fd);
    }
}

void reply_with_refusals(int fd) {
    if (task_wait_fd(fd, EV_READ, deadline_in(LINGER_MS)) == -ECANCELED)
        return;
    struct evbuffer *text = evbuffer_new();
    audit_list_refusals(text);
    evbuffer_add(text, "", 1);
    send_text(fd, 200, "", (const char *)evbuffer_pullup(text, -1));
    evbuffer_free(text);
}
