/* Drives libcurl from a task, so that a request waits without holding up the loop. */
#include "base/task.h"
#include "cli/client/internal.h"

#include <stdlib.h>

#define CONNECT_TIMEOUT_SECONDS 15L
#define POLL_MS 50 /* while libcurl has no descriptor to offer */
#define SOCKETS_MAX 8

Transfer *transfer_new(void) {
    Transfer *transfer = NEW(Transfer);
    transfer->easy = curl_easy_init();
    transfer->multi = curl_multi_init();
    if (!transfer->easy || !transfer->multi)
        abort();
    return transfer;
}

void transfer_free(Transfer *transfer) {
    if (!transfer)
        return;
    curl_multi_remove_handle(transfer->multi, transfer->easy);
    curl_easy_cleanup(transfer->easy);
    curl_multi_cleanup(transfer->multi);
    free(transfer);
}

void transfer_prepare(Transfer *transfer, const Client *client, const char *path) {
    CURL *easy = transfer->easy;
    AUTO_FREE char *url = xasprintf("%s%s", client_url(client), path);
    transfer->message[0] = '\0';
    curl_easy_reset(easy);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->message);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)(256 * KIB));
    if (client_ca_file(client))
        curl_easy_setopt(easy, CURLOPT_CAINFO, client_ca_file(client));

    /* A proxy cannot reach this host's loopback, and must not see the key in the attempt. */
    const char *exempt = getenv("no_proxy") ? getenv("no_proxy") : getenv("NO_PROXY");
    AUTO_FREE char *direct = xasprintf("localhost,127.0.0.0/8,::1,%s", exempt ? exempt : "");
    curl_easy_setopt(easy, CURLOPT_NOPROXY, exempt && exempt[0] == '*' ? "*" : direct);
}

static void on_ready(UNUSED int fd, UNUSED short events, void *condition) {
    condition_wake(condition);
}

static int await_sockets(CURLM *multi) {
    fd_set reading, writing, unused;
    FD_ZERO(&reading);
    FD_ZERO(&writing);
    FD_ZERO(&unused);
    int highest = -1;
    long timeout_ms = -1;
    curl_multi_fdset(multi, &reading, &writing, &unused, &highest);
    curl_multi_timeout(multi, &timeout_ms);
    if (highest < 0 && (timeout_ms < 0 || timeout_ms > POLL_MS))
        timeout_ms = POLL_MS;

    Condition ready = {0};
    struct event *events[SOCKETS_MAX];
    size_t count = 0;
    for (int fd = 0; fd <= highest && count < SOCKETS_MAX; fd++) {
        short wanted =
            (FD_ISSET(fd, &reading) ? EV_READ : 0) | (FD_ISSET(fd, &writing) ? EV_WRITE : 0);
        if (!wanted)
            continue;
        events[count] = event_new(loop_base(), fd, wanted, on_ready, &ready);
        event_add(events[count++], NULL);
    }
    int result = condition_wait(&ready, timeout_ms < 0 ? FOREVER : deadline_in(timeout_ms));
    while (count > 0)
        event_free(events[--count]);
    return result;
}

int transfer_run(Transfer *transfer, const Client *client, Error *error) {
    curl_multi_add_handle(transfer->multi, transfer->easy);
    for (int running = 1; curl_multi_perform(transfer->multi, &running) == CURLM_OK && running;)
        if (await_sockets(transfer->multi) == -ECANCELED)
            return error_set(error, ECANCELED, "interrupted");
    int queued;
    const CURLMsg *done = curl_multi_info_read(transfer->multi, &queued);
    CURLcode code = done ? done->data.result : CURLE_FAILED_INIT;
    if (code == CURLE_OK)
        return 0;
    bool is_setting = code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL ||
                      code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    return error_set(error, is_setting ? EINVAL : ENOTCONN, "cannot reach the server at %s: %s",
                     client_url(client),
                     transfer->message[0] ? transfer->message : curl_easy_strerror(code));
}
