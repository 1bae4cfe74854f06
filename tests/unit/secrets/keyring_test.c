#include "secrets/keyring.h"

#include "tests/unit/support/test.h"

#include <string.h>

static void a_value_opens_only_whole_and_in_its_place(UNUSED void **state) {
    Error error;
    Keyring keyring = {0};
    AUTO_FREE char *sealed = NULL;
    AUTO_FREE char *again = NULL;
    AUTO_FREE char *opened = NULL;
    assert_ok(keyring_add_key(&keyring, &error));
    assert_ok(keyring_seal(&keyring, "row-1", "dummy", &sealed, &error));
    assert_ok(keyring_seal(&keyring, "row-1", "dummy", &again, &error));
    assert_string_not_equal(sealed, again);
    assert_int_equal(keyring_open(&keyring, "row-2", sealed, &opened, &error), -EBADMSG);
    for (size_t i = 0; sealed[i]; i++) {
        AUTO_FREE char *changed = xstrdup(sealed);
        changed[i] = changed[i] == 'A' ? 'B' : 'A';
        assert_true(keyring_open(&keyring, "row-1", changed, &opened, &error) < 0);
        changed[i] = '\0';
        assert_true(keyring_open(&keyring, "row-1", changed, &opened, &error) < 0);
    }
    assert_ok(keyring_open(&keyring, "row-1", sealed, &opened, &error));
    assert_string_equal(opened, "dummy");
}

static void an_older_key_opens_until_it_is_dropped(UNUSED void **state) {
    Error error;
    Keyring keyring = {0};
    AUTO_FREE char *sealed = NULL;
    AUTO_FREE char *opened = NULL;
    assert_ok(keyring_add_key(&keyring, &error));
    assert_ok(keyring_seal(&keyring, "row", "dummy", &sealed, &error));
    assert_ok(keyring_add_key(&keyring, &error));
    AUTO_FREE char *text = keyring_format(&keyring);
    AUTO_FREE char *as_saved = xasprintf("\xef\xbb\xbf%s\r\n\r\n", text);
    Keyring parsed;
    assert_ok(keyring_parse(as_saved, &parsed, &error));
    assert_false(keyring_is_current(&parsed, sealed));
    assert_ok(keyring_open(&parsed, "row", sealed, &opened, &error));
    assert_string_equal(opened, "dummy");
    parsed.count = 1;
    assert_int_equal(keyring_open(&parsed, "row", sealed, &opened, &error), -ENOKEY);
    assert_int_equal(keyring_parse("dG9vIHNob3J0", &parsed, &error), -EINVAL);
    assert_int_equal(keyring_parse("# nothing\n", &parsed, &error), -EINVAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_opens_only_whole_and_in_its_place),
        cmocka_unit_test(an_older_key_opens_until_it_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
