/* What the dialer does with requests that an honest gateway would never send, and what the
 * gateway's own filter does with the sockets that it gets. All against a listener of the test's, on
 * loopback. */
#include "base/text.h"
#include "gateway/dialer/connect.h"
#include "gateway/dialer/resolve.h"
#include "gateway/gateway.h"
#include "policy/plan.h"
#include "tests/unit/support/test.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int listener;
static struct sockaddr_in bound = {.sin_family = AF_INET};

static int dial_under(const char *rule, const char *granted, const char *name, DialReply *reply) {
    Error error;
    json_auto_t *document = json_pack("{s{s[s]}}", "egress", "allow", rule);
    json_auto_t *plan = NULL;
    AUTO_POLICY Policy *policy = NULL;
    assert_ok(plan_for_document(document, granted, &plan, &error));
    assert_ok(policy_from_plan(plan, &policy, &error));
    DialRequest request = {.port = ntohs(bound.sin_port)};
    address_from_socket((struct sockaddr *)&bound, &request.address);
    TEXT_COPY(request.name.text, name);
    *reply = (DialReply){0};
    return connect_checked(&policy, NULL, &request, reply);
}

TASK_TEST(it_checks_the_policy_itself) {
    static const char *const cases[][4] = {
        {"other.test", "127.0.0.0/8", "localhost", "sandbox:default"},
        {"localhost", "127.0.0.0/8", "", "sandbox:default"},
        {"localhost", "", "localhost", "platform:loopback"},
        {"*", "", "", "platform:loopback"},
        {"*", "127.0.0.0/8", "127.1", "gateway:name"},
        {"*", "127.0.0.0/8", "localhost\r\n", "gateway:name"},
    };
    DialReply reply;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(dial_under(cases[i][0], cases[i][1], cases[i][2], &reply), -EACCES);
        assert_string_equal(reply.refusal.text.rule, cases[i][3]);
    }
    assert_int_equal(accept(listener, NULL, NULL), -1);

    AUTO_CLOSE int fd = dial_under("localhost", "127.0.0.0/8", "localhost", &reply);
    AUTO_CLOSE int accepted = accept(listener, NULL, NULL);
    assert_true(fd >= 0 && accepted >= 0 && reply.address_is_host);
}

static void only_this_hosts_addresses_are_its_own(UNUSED void **state) {
    Address address;
    assert_true(address_parse("64:ff9b::127.0.0.1", 18, &address) &&
                address_is_this_host(&address));
    assert_true(address_parse("203.0.113.9", 11, &address) && !address_is_this_host(&address));
}

static void a_gateway_cannot_connect(UNUSED void **state) {
    for (const char *const *name = gateway_syscalls; *name; name++)
        assert_false(text_equal(*name, "connect") || text_equal(*name, "socket") ||
                     text_equal(*name, "sendmmsg") || text_after(*name, "io_uring"));
    pid_t pid = fork();
    if (pid == 0) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        if (fd < 0)
            _exit(2);
        gateway_prepare();
        ssize_t sent = sendto(fd, "", 1, MSG_FASTOPEN, (struct sockaddr *)&bound, sizeof bound);
        bool is_refused = sent < 0 && errno == EPERM;
        is_refused &= sendmsg(GATEWAY_FD_NODE, &(struct msghdr){0}, 0) < 0 && errno == EPERM;
        is_refused &= fcntl(fd, F_DUPFD, 0) < 0 && errno == EPERM;
        _exit(!is_refused);
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_checks_the_policy_itself),
        cmocka_unit_test(only_this_hosts_addresses_are_its_own),
        cmocka_unit_test(a_gateway_cannot_connect),
    };
    bound.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&bound, sizeof bound) < 0 ||
        listen(listener, 8) < 0 ||
        getsockname(listener, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) < 0)
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
