#include "control/egress.h"

int egress_init(UNUSED const char *data_dir, UNUSED Error *error) {
    return 0;
}

void egress_done(void) {
}

const char *egress_ca_certificate(void) {
    return NULL;
}

int egress_admit(UNUSED const Caller *caller, UNUSED const char *sandbox_id, const json_t *network,
                 UNUSED json_t *environment, Error *error) {
    return network ? error_set(error, ENOSYS, "sandboxes have no network") : 0;
}

int egress_serve(void *context, Stream *stream, json_t *request, Error *error) {
    return stream_dispatch(NULL, 0, context, stream, request, error);
}
