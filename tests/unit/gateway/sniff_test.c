#include "gateway/tcp/sniff.h"
#include "tests/unit/support/test.h"

#include <openssl/ssl.h>
#include <string.h>

static size_t make_hello(uint8_t *bytes, size_t size) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(context);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_tlsext_host_name(ssl, "Api.test");
    SSL_connect(ssl);
    int length = BIO_read(SSL_get_wbio(ssl), bytes, (int)size);
    SSL_free(ssl);
    SSL_CTX_free(context);
    return length;
}

static void text_protocols_are_told_from_http(UNUSED void **state) {
    static const struct {
        const char *text;
        Protocol protocol;
    } cases[] = {
        {"GET / HTTP/1.1\r\n", PROTOCOL_HTTP},
        {"\r\nget\t/ HTTP/1.0\n", PROTOCOL_HTTP},
        {"GET / HT", PROTOCOL_UNKNOWN},
        {"GET key\r\n", PROTOCOL_OTHER},
        {"SSH-2.0-OpenSSH_9.2\r\n", PROTOCOL_OTHER},
        {"*1\r\n", PROTOCOL_OTHER},
        {"\x16\x7F", PROTOCOL_OTHER},
        {"\x15\x03\x01", PROTOCOL_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Opening opening;
        sniff_bytes((const uint8_t *)cases[i].text, strlen(cases[i].text), &opening);
        assert_int_equal(opening.protocol, cases[i].protocol);
    }
}

static void a_hello_is_judged_only_when_whole(UNUSED void **state) {
    uint8_t hello[4096];
    size_t length = make_hello(hello, sizeof hello);
    Opening opening;
    for (size_t part = 0; part < length; part++) {
        sniff_bytes(hello, part, &opening);
        assert_int_equal(opening.protocol, PROTOCOL_UNKNOWN);
    }
    sniff_bytes(hello, length, &opening);
    assert_int_equal(opening.protocol, PROTOCOL_TLS);
    assert_string_equal(opening.server_name, "Api.test");
    assert_false(opening.malformed || opening.has_ech);

    *(char *)memmem(hello, length, ".test", 5) = '\0';
    sniff_bytes(hello, length, &opening);
    assert_true(opening.malformed);
}

static void a_damaged_hello_names_only_what_it_holds(UNUSED void **state) {
    uint8_t hello[4096], damaged[4096];
    size_t length = make_hello(hello, sizeof hello);
    uint64_t seed = 3;
    for (int round = 0; round < 3000; round++) {
        memcpy(damaged, hello, length);
        for (int flips = 0; flips < 2; flips++)
            damaged[test_random(&seed) % length] = (uint8_t)test_random(&seed);
        Opening opening;
        sniff_bytes(damaged, length, &opening);
        assert_non_null(memmem(damaged, length, opening.server_name, strlen(opening.server_name)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_protocols_are_told_from_http),
        cmocka_unit_test(a_hello_is_judged_only_when_whole),
        cmocka_unit_test(a_damaged_hello_names_only_what_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
