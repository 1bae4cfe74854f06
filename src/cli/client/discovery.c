/* Finds the server, and the key to use with it. */
#include "base/file.h"
#include "base/setting.h"
#include "base/text.h"
#include "cli/client/client.h"

#include <string.h>

static int read_line(const char *data_dir, const char *name, char **ret, Error *error) {
    AUTO_FREE char *path = xasprintf("%s/%s", data_dir, name);
    AUTO_FREE char *text = NULL;
    TRY(file_read(path, 4 * KIB, &text, NULL, error));
    *ret = xstrdup(text_trim(text));
    return 0;
}

/* The key goes into a header, so a stray line ending must not go with it. */
static int key_from_environment(char **ret, Error *error) {
    AUTO_FREE char *copy = xstrdup(setting_text("AIRLOCK_API_KEY", ""));
    const char *key = text_trim(copy);
    if (strpbrk(key, "\r\n"))
        return error_set(error, EINVAL, "AIRLOCK_API_KEY must be one line");
    *ret = key[0] ? xstrdup(key) : NULL;
    return 0;
}

static int no_server(const char *data_dir, Error *error) {
    int result = error_set(
        error, ENOTCONN, "no server runs on %s: start one with 'airlock serve', or set AIRLOCK_URL",
        data_dir);
    error_set_reason(error, "no_server");
    return result;
}

/* Takes the operator's key if `key` is NULL. */
static int connect_to_folder(const char *data_dir, const char *key, Client **ret, Error *error) {
    AUTO_FREE char *url = NULL;
    AUTO_FREE char *operator_key = NULL;
    int result = read_line(data_dir, "url", &url, error);
    if (result < 0)
        return result == -ENOENT ? no_server(data_dir, error) : result;
    if (!key)
        TRY(read_line(data_dir, "operator.key", &operator_key, error));
    AUTO_FREE char *own_ca = xasprintf("%s/tls/certificate.pem", data_dir);
    const char *ca_file = setting_text("AIRLOCK_CA_FILE", file_exists(own_ca) ? own_ca : NULL);

    /* A server that crashed leaves its address behind. The key is not sent to find that out. */
    AUTO_CLIENT Client *client = client_new(url, key ? key : operator_key, ca_file);
    const ClientRequest probe = {.method = "GET", .path = "/healthz", .token = "none"};
    result = client_send(client, &probe, NULL, error);
    if (result < 0)
        return result == -ENOTCONN ? no_server(data_dir, error) : result;
    *ret = TAKE(client);
    return 0;
}

int client_connect_to_folder(const char *data_dir, Client **ret, Error *error) {
    return connect_to_folder(data_dir, NULL, ret, error);
}

int client_connect(bool prefer_data_dir, Client **ret, Error *error) {
    AUTO_FREE char *data_dir = setting_data_dir();
    AUTO_FREE char *key = NULL;
    const char *url = setting_text("AIRLOCK_URL", NULL);
    /* A key that stands beside a URL belongs to that server. */
    if (!url || !prefer_data_dir)
        TRY(key_from_environment(&key, error));
    if (!url || prefer_data_dir)
        return connect_to_folder(data_dir, key, ret, error);
    if (!text_after(url, "http://") && !text_after(url, "https://"))
        return error_set(error, EINVAL, "AIRLOCK_URL must start with http:// or https://");
    if (!key)
        return error_set(error, EKEYREJECTED, "AIRLOCK_URL is set, but AIRLOCK_API_KEY is not");
    *ret = client_new(url, key, setting_text("AIRLOCK_CA_FILE", NULL));
    return 0;
}
