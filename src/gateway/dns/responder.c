#include "gateway/dns/responder.h"

#include "base/socket.h"
#include "base/text.h"
#include "gateway/audit.h"
#include "gateway/dns/message.h"
#include "gateway/state.h"

#include <string.h>
#include <sys/socket.h>

#define QUERY_BYTES_MAX 1500
#define QUERIES_PER_TURN 32
#define REPEAT_MS 1000

/* Resolvers ask for each name twice, once for each family of address. */
static bool is_repeat(const char *name, bool allowed) {
    static char last_name[NAME_LENGTH_MAX + 1];
    static bool last_allowed;
    static Deadline until;
    if (text_equal(name, last_name) && allowed == last_allowed && clock_monotonic_ms() < until)
        return true;
    TEXT_COPY(last_name, name);
    last_allowed = allowed;
    until = deadline_in(REPEAT_MS);
    return false;
}

/* Returns the answer's length, which is 0 if there is none. */
static size_t respond(const uint8_t *bytes, size_t length, uint8_t answer[DNS_MESSAGE_MAX]) {
    DnsQuery query;
    HostName name;
    if (!dns_parse(bytes, length, &query))
        return 0;
    if (query.fault != DNS_OK)
        return dns_answer(&query, query.fault, NULL, NULL, answer);

    Refusal refusal;
    bool is_valid = host_name_parse(query.name, strlen(query.name), &name);
    PolicyQuery question = {.name = is_valid ? name.text : query.name};
    Decision decision = is_valid ? policy_decide(gateway.policy, &question) : (Decision){0};
    if (!is_valid)
        refuse(&refusal, 400, "name", "\"%s\" is not a host name", query.name);
    else if (!decision.allowed)
        refuse_by_policy(&refusal, &decision, &question);

    AuditEntry entry = {
        .kind = "dns", .query = &question, .layer = decision.layer, .rule = decision.rule};
    if (!is_repeat(question.name, decision.allowed))
        audit_end(&entry, decision.allowed ? NULL : &refusal);
    if (!decision.allowed)
        return dns_answer(&query, DNS_NO_SUCH_NAME, NULL, refusal.text.rule, answer);
    /* Every other type is empty, which also withholds the HTTPS records that would turn on ECH. */
    if (query.type != DNS_TYPE_A)
        return dns_answer(&query, DNS_OK, NULL, NULL, answer);
    struct in_addr address = names_assign(gateway.names, name.text);
    return dns_answer(&query, DNS_OK, &address, NULL, answer);
}

static void on_datagrams(int fd, UNUSED short events, UNUSED void *unused) {
    for (int i = 0; i < QUERIES_PER_TURN; i++) {
        uint8_t query[QUERY_BYTES_MAX], answer[DNS_MESSAGE_MAX];
        _Alignas(struct cmsghdr) char arrival[CMSG_SPACE(sizeof(struct in_pktinfo))];
        struct sockaddr_in peer;
        struct iovec part = {query, sizeof query};
        struct msghdr message = {.msg_name = &peer,
                                 .msg_namelen = sizeof peer,
                                 .msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = arrival,
                                 .msg_controllen = sizeof arrival};
        ssize_t length = recvmsg(fd, &message, 0);
        if (length < 0)
            return;
        /* Sending `arrival` back makes the answer come from whichever resolver was asked. */
        part = (struct iovec){answer, respond(query, length, answer)};
        if (part.iov_len > 0)
            sendmsg(fd, &message, 0);
    }
}

void responder_start(int fd) {
    event_add(event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_datagrams, NULL), NULL);
}

static bool receive_exactly(int fd, uint8_t *bytes, size_t length, Deadline deadline) {
    ssize_t got = 1;
    for (size_t done = 0; done < length && got > 0; done += got)
        got = fd_receive(fd, bytes + done, length - done, deadline, NULL);
    return got > 0;
}

void responder_serve_stream(int fd) {
    uint8_t query[QUERY_BYTES_MAX], answer[2 + DNS_MESSAGE_MAX];
    while (task_yield() == 0) {
        Deadline deadline = deadline_in(gateway_opening_ms());
        if (!receive_exactly(fd, query, 2, deadline))
            return;
        size_t length = query[0] << 8 | query[1];
        if (length > sizeof query || !receive_exactly(fd, query, length, deadline))
            return;
        length = respond(query, length, answer + 2);
        answer[0] = (uint8_t)(length >> 8);
        answer[1] = (uint8_t)length;
        if (length == 0 || fd_send(fd, answer, 2 + length, deadline, NULL) < 0)
            return;
    }
}
