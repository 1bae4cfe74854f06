#include "gateway/proxy/credentials.h"

#include "gateway/proxy/mask.h"
#include "gateway/state.h"
#include "wire/egress.h"

#define RECIPIENTS_MAX 1024

static json_t *by_binding;
static unsigned generation;
static json_t *recipients;

const json_t *credentials_find(const Binding *binding, int64_t since_ms) {
    const json_t *credential = json_object_get(by_binding, binding->id);
    return json_get_integer(credential, "good_until") >= since_ms ? credential : NULL;
}

int credentials_fetch(const Binding *binding, Error *error) {
    json_auto_t *request = json_pack("{ss ss}", "op", EGRESS_OP_CREDENTIAL, "binding", binding->id);
    json_auto_t *reply = NULL;
    unsigned asked_in = generation;
    int result = gateway_ask_once(binding->id, request, &reply, error);
    if (result == 0 || (asked_in != generation && !task_is_cancelled()))
        return 0;
    if (result < 0)
        return error_wrap(error, result, "the credential %s is not available", binding->name);

    size_t index;
    const json_t *secret;
    json_array_foreach (json_object_get(reply, "masks"), index, secret)
        if (json_is_string(secret))
            mask_add_secret(json_string_value(secret));
    int64_t ttl_ms = json_get_integer(reply, "ttl_ms");
    json_object_set_new(reply, "good_until", json_integer(deadline_in(ttl_ms > 0 ? ttl_ms : 0)));
    if (!by_binding)
        by_binding = json_object();
    json_object_set(by_binding, binding->id, reply);
    return 0;
}

void credentials_forget(void) {
    generation++;
    json_object_clear(by_binding);
}

void credentials_note_recipient(const char *host) {
    if (!recipients)
        recipients = json_object();
    if (!credentials_were_sent_to(host))
        json_object_set_new(recipients, host, json_true());
}

/* Once there are too many to remember, it may be any. */
bool credentials_were_sent_to(const char *host) {
    return json_object_get(recipients, host) || json_object_size(recipients) >= RECIPIENTS_MAX;
}
