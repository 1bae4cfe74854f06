/* Addresses are only data here: nothing opens a socket. */
#include "tests/unit/policy/fixture.h"

#include <string.h>

#define OPEN "{'egress': {'default_action': 'allow', 'allow': ['0.0.0.0/0', '::/0']}}"

static Address address_of(const char *text) {
    Address address;
    if (!address_parse(text, strlen(text), &address))
        fail_msg("%s did not parse", text);
    return address;
}

static Decision decide(const Policy *policy, const char *text) {
    Address address = address_of(text);
    return policy_decide(policy, &(PolicyQuery){.name = "a.test", .address = &address, .port = 80});
}

static void odd_spellings_are_neither_addresses_nor_names(UNUSED void **state) {
    static const char *const spellings[] = {
        "0177.0.0.1",  "127.0.0.01",        "0x7f.0.0.1", "0x7f000001", "0X7F000001",
        "2130706433",  "017700000001",      "127.1",      "127.0.1",    "127.0.0.1.",
        "127.0.0.256", "1.2.3.4.5",         " 1.2.3.4",   "1.2.3.4 ",   "fe80::1%eth0",
        "[::1]",       "::ffff:0177.0.0.1", "a.0x",       "0",          ""};
    for (size_t i = 0; i < COUNT(spellings); i++) {
        Address address;
        HostName name;
        if (address_parse(spellings[i], strlen(spellings[i]), &address) ||
            host_name_parse(spellings[i], strlen(spellings[i]), &name))
            fail_msg("\"%s\" was taken", spellings[i]);
    }
    assert_false(address_parse("1.2.3.4\0x", 9, &(Address){0}));
}

static void the_whole_internet_ends_at_each_range(UNUSED void **state) {
    static const char *const classes[][2] = {
        {"public", "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 "
                   "128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 "
                   "192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 "
                   "2001:200:: 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::"},
        {"private", "10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 172.16.0.0 172.31.255.255 "
                    "192.168.0.0 192.168.255.255 fc00:: fdff::1 ::ffff:10.0.0.1 64:ff9b::a00:1 "
                    "2002:a00:1::"},
        {"loopback", "127.0.0.0 127.255.255.255 ::1 ::ffff:7f00:1 64:ff9b::7f00:1 2002:7f00:1::"},
        {"link-local", "169.254.0.0 169.254.255.255 fe80:: febf::1"},
        {"metadata", "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 fd00:ec2::254 "
                     "::ffff:a9fe:a9fe 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::"},
        {"reserved", "0.0.0.0 0.255.255.255 192.0.0.1 192.0.2.1 198.18.0.0 198.19.255.255 "
                     "198.51.100.1 203.0.113.1 224.0.0.0 255.255.255.255 :: ::127.0.0.1 "
                     "::ffff:0:a00:1 64:ff9b:1::1 100::1 2001::1 2001:db8::1 fec0::1 ff02::1"},
    };
    AUTO_POLICY Policy *policy = test_policy(OPEN, NULL, NULL);
    for (size_t i = 0; i < COUNT(classes); i++) {
        AUTO_FREE char *list = xstrdup(classes[i][1]);
        for (char *rest = list, *text; (text = strsep(&rest, " "));) {
            Decision decision = decide(policy, text);
            if (strcmp(decision.allowed ? "public" : decision.rule, classes[i][0]) != 0)
                fail_msg("%s is not judged %s", text, classes[i][0]);
        }
    }
}

static void only_the_operator_opens_what_is_not_public(UNUSED void **state) {
    AUTO_POLICY Policy *policy = test_policy(OPEN, NULL, "10.1.0.0/16, 169.254.0.0/16\n8.8.4.4");
    assert_true(decide(policy, "10.1.255.255").allowed);
    assert_false(decide(policy, "10.2.0.0").allowed);
    assert_true(decide(policy, "169.254.1.1").allowed);
    assert_false(decide(policy, "169.254.169.254").allowed);
    AUTO_POLICY Policy *exact = test_policy(OPEN, NULL, "169.254.169.254");
    assert_true(decide(exact, "169.254.169.254").allowed);
    AUTO_POLICY Policy *closed = test_policy("{'egress': {}}", NULL, "10.0.0.0/8");
    assert_false(decide(closed, "10.0.0.1").allowed);

    Address own = address_of("8.8.8.8");
    PolicyQuery query = {.address = &own, .address_is_host = true};
    assert_string_equal(policy_decide(policy, &query).rule, "host");
    own = address_of("8.8.4.4");
    assert_true(policy_decide(policy, &query).allowed);
}

static void a_deny_rule_sees_through_wrapping(UNUSED void **state) {
    AUTO_POLICY Policy *policy =
        test_policy("{'egress': {'default_action': 'allow', 'deny': ['8.8.8.77/25']}}", NULL, NULL);
    static const char *const denied[] = {"8.8.8.0", "8.8.8.127", "::ffff:8.8.8.8",
                                         "64:ff9b::808:808", "2002:808:808::1"};
    for (size_t i = 0; i < COUNT(denied); i++)
        assert_false(decide(policy, denied[i]).allowed);
    assert_true(decide(policy, "8.8.8.128").allowed);
    AUTO_POLICY Policy *ipv6 = test_policy("{'egress': {'allow': ['::/0']}}", NULL, NULL);
    assert_true(decide(ipv6, "2606:4700::1").allowed);
    assert_false(decide(ipv6, "8.8.8.8").allowed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_spellings_are_neither_addresses_nor_names),
        cmocka_unit_test(the_whole_internet_ends_at_each_range),
        cmocka_unit_test(only_the_operator_opens_what_is_not_public),
        cmocka_unit_test(a_deny_rule_sees_through_wrapping),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
