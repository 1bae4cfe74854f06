#include "api/native/native.h"

int native_init(UNUSED const char *data_dir, UNUSED Error *error) {
    return 0;
}

void native_serve(Exchange *exchange) {
    exchange_respond(exchange, 501, NULL, NULL, 0);
}
