#include "api/certificate.h"

#include "base/file.h"
#include "base/id.h"
#include "base/log.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#define DAY_SECONDS (24L * 60 * 60)
#define LIFETIME_DAYS 820 /* Apple's systems refuse more than 825 */
#define RENEW_DAYS 30

DEFINE_CLEANUP(X509, X509_free)
DEFINE_CLEANUP(EVP_PKEY, EVP_PKEY_free)
DEFINE_CLEANUP(BIO, BIO_free)
DEFINE_CLEANUP(X509_EXTENSION, X509_EXTENSION_free)

static bool is_address(const char *name) {
    struct in6_addr address;
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
}

static bool covers(X509 *certificate, const char *name) {
    if (is_address(name))
        return X509_check_ip_asc(certificate, name, 0) == 1;
    return X509_check_host(certificate, name, 0, X509_CHECK_FLAG_NO_WILDCARDS, NULL) == 1;
}

static bool is_usable(const char *certificate_path, const char *key_path,
                      const char *const *names) {
    CLEANUP(BIO_free_at) BIO *certificate_file = BIO_new_file(certificate_path, "r");
    CLEANUP(BIO_free_at) BIO *key_file = BIO_new_file(key_path, "r");
    if (!certificate_file || !key_file)
        return false;
    CLEANUP(X509_free_at) X509 *certificate = PEM_read_bio_X509(certificate_file, NULL, NULL, NULL);
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = PEM_read_bio_PrivateKey(key_file, NULL, NULL, "");
    time_t soon = time(NULL) + RENEW_DAYS * DAY_SECONDS;
    if (!certificate || !key || X509_check_private_key(certificate, key) != 1 ||
        X509_cmp_time(X509_get0_notAfter(certificate), &soon) <= 0)
        return false;
    for (; *names; names++)
        if (!covers(certificate, *names))
            return false;
    return true;
}

static bool add_extension(X509 *certificate, int nid, const char *value) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, certificate, certificate, NULL, NULL, 0);
    CLEANUP(X509_EXTENSION_free_at)
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);
    return extension && X509_add_ext(certificate, extension, -1) == 1;
}

static char *list_names(const char *const *names) {
    char *list = xstrdup("");
    for (; *names; names++) {
        AUTO_FREE char *before = list;
        list = xasprintf("%s%s%s:%s", before, *before ? "," : "", is_address(*names) ? "IP" : "DNS",
                         *names);
    }
    return list;
}

static bool fill_in(X509 *certificate, EVP_PKEY *key, const char *const *names) {
    uint64_t serial;
    random_bytes(&serial, sizeof(serial));
    /* Trust stores find certificates by subject, so two servers must not share one. */
    AUTO_FREE char *title = xasprintf("Airlock server %016llx", (unsigned long long)serial);
    AUTO_FREE char *list = list_names(names);
    X509_NAME *subject = X509_get_subject_name(certificate);
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
           X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
           X509_gmtime_adj(X509_getm_notAfter(certificate), LIFETIME_DAYS * DAY_SECONDS) &&
           X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (unsigned char *)title, -1, -1,
                                      0) &&
           X509_set_issuer_name(certificate, subject) && X509_set_pubkey(certificate, key) &&
           add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(certificate, NID_key_usage, "critical,digitalSignature") &&
           add_extension(certificate, NID_ext_key_usage, "serverAuth") &&
           add_extension(certificate, NID_subject_key_identifier, "hash") &&
           add_extension(certificate, NID_authority_key_identifier, "keyid:always") &&
           add_extension(certificate, NID_subject_alt_name, list) &&
           X509_sign(certificate, key, EVP_sha256());
}

static int save(const char *path, BIO *pem, mode_t mode, Error *error) {
    char *text;
    long length = BIO_get_mem_data(pem, &text);
    return file_replace(path, text, length, mode, error);
}

int certificate_ensure(const char *certificate_path, const char *key_path, const char *const *names,
                       Error *error) {
    bool is_fine = is_usable(certificate_path, key_path, names);
    ERR_clear_error();
    if (is_fine)
        return 0;
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = EVP_EC_gen("P-256");
    CLEANUP(X509_free_at) X509 *certificate = X509_new();
    CLEANUP(BIO_free_at) BIO *key_pem = BIO_new(BIO_s_secmem());
    CLEANUP(BIO_free_at) BIO *certificate_pem = BIO_new(BIO_s_mem());
    if (!key || !certificate || !fill_in(certificate, key, names) ||
        !PEM_write_bio_PrivateKey(key_pem, key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_X509(certificate_pem, certificate))
        return error_set(error, EIO, "cannot make a TLS certificate: %s",
                         ERR_error_string(ERR_get_error(), NULL));
    if (file_exists(certificate_path))
        log_warning("replacing %s: run `airlock env` again, so that clients trust the new one",
                    certificate_path);
    TRY(save(key_path, key_pem, 0600, error));
    return save(certificate_path, certificate_pem, 0644, error);
}
