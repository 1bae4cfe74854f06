#include "secrets/sigv4.h"

#include "base/encoding.h"
#include "tests/unit/support/test.h"

/* The signatures are what botocore makes of the same requests. */
static void signs_as_an_aws_sdk_does(UNUSED void **state) {
    static const struct {
        const char *service, *target, *signature;
    } cases[] = {
        {"service", "/", "f38833b340a078d4e0eea6f14d46251cd43be29a1e329a42aea9f098689fa86a"},
        {"iam", "/?Version=2010-05-08&Action=ListUsers&b=2&b=1&uploads&a-b=%2F%20",
         "6482db9a5addbf15e58db280438e11298cfb9d99c9dea73d03c56a1d43f6d8d0"},
        {"execute-api", "/a%20b/./c//d/../e:f/",
         "b8c34583e2bd156630a4f9c7f83022bbb203194fdd30af831328a0645cbb3664"},
        {"s3", "/a%20b//c~%24/../k%2B?uploads",
         "2447aec45378f12b8cc22c3039a25befff07c2dff1a3c89595b6d4cb5a8fa331"},
    };
    const Sigv4Header headers[] = {{"X-Amz-Meta-A", " two   words "},
                                   {"X-Amz-Date", "19990101T000000Z"},
                                   {"User-Agent", "not signed"},
                                   {"HOST", "example.amazonaws.com"},
                                   {"x-amz-security-token", "the guest's"},
                                   {"Content-Type", "text/plain"}};
    Digest payload = sha256_text("");
    for (size_t i = 0; i < COUNT(cases); i++) {
        Error error;
        Sigv4Key key = {"AKID", "dummy-key", "token", "us-east-1", cases[i].service};
        Sigv4Request request = {"POST",         cases[i].target, headers,
                                COUNT(headers), payload.hex,     1440938160000};
        Sigv4Signature signature;
        assert_ok(sigv4_sign(&key, &request, &signature, &error));
        AUTO_FREE char *made = signature.authorization;
        AUTO_FREE char *expected = xasprintf(
            "AWS4-HMAC-SHA256 Credential=AKID/20150830/us-east-1/%s/aws4_request, SignedHeaders="
            "content-type;host;x-amz-date;x-amz-meta-a;x-amz-security-token, Signature=%s",
            cases[i].service, cases[i].signature);
        assert_string_equal(made, expected);
        assert_string_equal(signature.date, "20150830T123600Z");
    }
}

static void reads_only_a_plain_scope(UNUSED void **state) {
    Sigv4Scope scope;
    assert_true(sigv4_scope_parse(
        "AWS4-HMAC-SHA256 Credential=x/20150830/eu-west-1/s3/aws4_request, Signature=0", &scope));
    assert_string_equal(scope.region, "eu-west-1");
    assert_string_equal(scope.service, "s3");
    assert_false(sigv4_scope_parse("AWS4-HMAC-SHA256 Credential=x/20150830/eu/s3", &scope));
    assert_false(sigv4_scope_parse("AWS4-HMAC-SHA256 Credential=x/1/e,u/s3/aws4_request", &scope));
    assert_false(sigv4_scope_parse("Bearer x", &scope));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signs_as_an_aws_sdk_does),
        cmocka_unit_test(reads_only_a_plain_scope),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
