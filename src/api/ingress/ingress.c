#include "api/ingress/ingress.h"

#include "base/setting.h"
#include "http/url.h"

static Authority domain = {.host = INGRESS_DOMAIN_DEFAULT};

int ingress_init(Error *error) {
    const char *text = setting_text("AIRLOCK_DOMAIN", INGRESS_DOMAIN_DEFAULT);
    if (!authority_parse(text, &domain) || domain.port >= 0 || text[0] == '[' || text[0] == '.')
        return error_set(error, EINVAL,
                         "AIRLOCK_DOMAIN must be a bare domain name such as sandboxes.example.com");
    return 0;
}

const char *ingress_domain(void) {
    return domain.host;
}

bool ingress_serve(UNUSED Exchange *exchange) {
    return false;
}
