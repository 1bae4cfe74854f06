#include "api/ingress/proxy.h"

void ingress_confine(HttpFields *response) {
    http_fields_add(response, "Content-Security-Policy",
                    "sandbox allow-scripts allow-forms allow-modals allow-popups allow-downloads");
    http_fields_set(response, "X-Content-Type-Options", "nosniff");
}
