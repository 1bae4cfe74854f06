#include "gateway/state.h"

#include "base/text.h"

#define OPENING_SECONDS_MAX 30
#define ANSWER_MS 45000
#define QUESTIONS_MAX 8

typedef struct Question {
    const char *key;
    LIST_ENTRY(Question) link;
} Question;

GatewayState gateway;

static LIST_HEAD(, Question) questions;
static size_t question_count;
static Condition answered;

int64_t gateway_opening_ms(void) {
    int64_t seconds = gateway.limits.stall_seconds;
    return 1000 * (seconds < OPENING_SECONDS_MAX ? seconds : OPENING_SECONDS_MAX);
}

static bool must_wait(const char *key) {
    const Question *question;
    LIST_FOREACH (question, &questions, link)
        if (text_equal(question->key, key))
            return true;
    return question_count == QUESTIONS_MAX;
}

int gateway_ask_once(const char *key, const json_t *request, json_t **ret, Error *error) {
    if (must_wait(key))
        return condition_wait(&answered, FOREVER) < 0 ? error_set(error, ECANCELED, "cancelled")
                                                      : 0;
    Question question = {.key = key};
    LIST_INSERT_HEAD(&questions, &question, link);
    question_count++;
    int result = mux_call(gateway.node, request, deadline_in(ANSWER_MS), ret, error);
    question_count--;
    LIST_REMOVE(&question, link);
    condition_wake(&answered);
    return result < 0 ? result : 1;
}
