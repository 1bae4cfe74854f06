#include "api/tls.h"

#include "api/certificate.h"
#include "api/ingress/ingress.h"
#include "base/file.h"
#include "base/log.h"
#include "base/setting.h"
#include "base/text.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/stat.h>

DEFINE_CLEANUP(SSL_CTX, SSL_CTX_free)

typedef struct FileMark {
    int64_t inode, size, seconds, nanoseconds;
} FileMark;

static SSL_CTX *current;
static char *certificate_path, *key_path;
static FileMark marks[2];

/* HTTP/1.1 comes first: E2B's code interpreter interrupts a cell by closing its connection, which
 * it does not do to an HTTP/2 connection that it shares. */
static int choose_protocol(UNUSED SSL *ssl, const unsigned char **chosen,
                           unsigned char *chosen_length, const unsigned char *offered,
                           unsigned offered_length, UNUSED void *argument) {
    static const unsigned char ours[] = "\x08http/1.1\x02h2";
    int result = SSL_select_next_proto((unsigned char **)chosen, chosen_length, ours,
                                       sizeof(ours) - 1, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static int explain(const char *what, const char *path, Error *error) {
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return error_set(error, EINVAL, "cannot use %s as %s in PEM form: %s", path, what,
                     reason ? reason : "unknown cause");
}

static int load(Error *error) {
    ERR_clear_error();
    CLEANUP(SSL_CTX_free_at) SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context)
        return error_set(error, EIO, "cannot set up TLS");
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* never ask the terminal */
    if (SSL_CTX_use_certificate_chain_file(context, certificate_path) != 1)
        return explain("a TLS certificate", certificate_path, error);
    if (SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return explain("the certificate's unencrypted key", key_path, error);
    SSL_CTX_free(current);
    current = TAKE(context);
    return 0;
}

static FileMark mark_of(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0)
        return (FileMark){0};
    return (FileMark){(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
                      status.st_ctim.tv_nsec};
}

static bool files_have_changed(void) {
    FileMark now[] = {mark_of(certificate_path), mark_of(key_path)};
    bool changed = memcmp(now, marks, sizeof(marks)) != 0;
    memcpy(marks, now, sizeof(marks));
    return changed;
}

SSL *api_tls_new_session(UNUSED void *unused) {
    Error error;
    if (files_have_changed()) {
        if (load(&error) < 0)
            log_warning("keeping the previous TLS certificate: %s", error.message);
        else
            log_info("reloaded the TLS certificate from %s", certificate_path);
    }
    SSL *ssl = SSL_new(current);
    if (!ssl)
        abort(); /* out of memory */
    SSL_set_accept_state(ssl);
    return ssl;
}

static int make_own(const char *data_dir, const char *listen_host, Error *error) {
    AUTO_FREE char *folder = xasprintf("%s/tls", data_dir);
    TRY(folder_make(folder, 0755, error));
    certificate_path = xasprintf("%s/certificate.pem", folder);
    key_path = xasprintf("%s/key.pem", folder);
    AUTO_FREE char *wildcard = xasprintf("*.%s", ingress_domain());
    const char *names[8] = {"localhost", "127.0.0.1", "::1", "*." INGRESS_DOMAIN_DEFAULT};
    size_t count = 4;
    if (!text_equal(ingress_domain(), INGRESS_DOMAIN_DEFAULT)) {
        names[count++] = wildcard;
        names[count++] = ingress_domain();
    }
    if (!http_list_contains("localhost,127.0.0.1,::1,0.0.0.0,::", listen_host))
        names[count++] = listen_host;
    return certificate_ensure(certificate_path, key_path, names, error);
}

int api_tls_start(const char *data_dir, const char *listen_host, Error *error) {
    certificate_path = xstrdup(setting_text("AIRLOCK_TLS_CERTIFICATE", NULL));
    key_path = xstrdup(setting_text("AIRLOCK_TLS_KEY", NULL));
    if (!certificate_path != !key_path)
        return error_set(error, EINVAL, "set both AIRLOCK_TLS_CERTIFICATE and AIRLOCK_TLS_KEY");
    if (!certificate_path)
        TRY(make_own(data_dir, listen_host, error));
    files_have_changed();
    return load(error);
}

void api_tls_stop(void) {
    SSL_CTX_free(TAKE(current));
    free(TAKE(certificate_path));
    free(TAKE(key_path));
}
