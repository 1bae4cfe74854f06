#include "gateway/refusal.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

int refuse_by_policy(Refusal *refusal, const Decision *decision, const PolicyQuery *query) {
    refusal->status = 403;
    decision_describe(decision, query, &refusal->text);
    return -EACCES;
}

int refuse(Refusal *refusal, int status, const char *rule, const char *format, ...) {
    char reason[600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    text_make_printable(reason);

    DecisionText *text = &refusal->text;
    refusal->status = status;
    snprintf(text->rule, sizeof text->rule, "gateway:%s", rule);
    snprintf(text->sentence, sizeof text->sentence, "Airlock refused this by rule gateway:%s: %s.",
             rule, reason);
    return -EACCES;
}

int refuse_for_error(Refusal *refusal, const Error *error) {
    refusal->status = error->code == -ETIMEDOUT ? 504 : 502;
    refusal->text.rule[0] = '\0';
    snprintf(refusal->text.sentence, sizeof refusal->text.sentence, "Airlock's gateway failed: %s.",
             error->message);
    return error_negative(error->code);
}
