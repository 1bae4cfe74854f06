#include "gateway/dialer/client.h"

#include "base/task.h"
#include "base/text.h"
#include "gateway/state.h"

#include <string.h>

typedef struct Waiter {
    uint32_t id;
    bool is_answered;
    DialReply reply;
    int fd;
    Condition answered;
    LIST_ENTRY(Waiter) link;
} Waiter;

static int channel = -1;
static LIST_HEAD(, Waiter) waiters;

static void receive_replies(UNUSED void *unused) {
    DialReply reply;
    int fd;
    while (packet_receive(channel, &reply, sizeof reply, &fd, 1) == 0) {
        Waiter *waiter;
        LIST_FOREACH (waiter, &waiters, link) {
            if (waiter->id == reply.id && !waiter->is_answered) {
                waiter->is_answered = true;
                waiter->reply = reply;
                waiter->fd = take_fd(&fd);
                condition_wake(&waiter->answered);
            }
        }
        close_at(&fd);
    }
}

void dial_client_start(int fd) {
    channel = fd;
    task_detach(receive_replies, NULL);
}

int dial(const PolicyQuery *query, Dialed *ret, Refusal *refusal) {
    static uint32_t last_id;
    DialRequest request = {.id = ++last_id, .port = query->port};
    if (query->name)
        TEXT_COPY(request.name.text, query->name);
    else
        request.address = *query->address;

    Deadline deadline = deadline_in(DIAL_TIMEOUT_MS + 5000);
    Waiter waiter = {.id = request.id, .fd = -1};
    LIST_INSERT_HEAD(&waiters, &waiter, link);
    int result = packet_send(channel, &request, sizeof request, NULL, 0, deadline);
    while (result == 0 && !waiter.is_answered)
        result = condition_wait(&waiter.answered, deadline);
    LIST_REMOVE(&waiter, link);

    AUTO_CLOSE int fd = waiter.fd;
    const DialReply *reply = &waiter.reply;
    if (result == 0 && reply->result < 0) {
        *refusal = reply->refusal;
        return reply->result;
    }
    if (result < 0 || fd < 0) {
        Error error;
        int number = result < 0 ? -result : EMFILE;
        error_set(&error, number, "no connection came from the dialer: %s", strerror(number));
        return refuse_for_error(refusal, &error);
    }
    *ret = (Dialed){take_fd(&fd), reply->has_address, reply->address_is_host, reply->address,
                    !reply->has_address};
    return 0;
}

PolicyQuery dialed_query(const Dialed *dialed, const PolicyQuery *query) {
    PolicyQuery known = *query;
    if (dialed->has_address) {
        known.address = &dialed->address;
        known.address_is_host = dialed->address_is_host;
    }
    return known;
}

Decision dialed_decide(const Dialed *dialed, const PolicyQuery *query) {
    Decision decision = policy_decide(gateway.policy, query);
    if (decision.allowed && decision.needs_address && dialed->is_unresolved)
        return (Decision){.layer = "gateway",
                          .rule = "unresolved",
                          .detail = "the policy needs its address, which only the proxy knows"};
    return decision;
}
