#include "api/server.h"

int api_start(UNUSED const char *data_dir, Error *error) {
    return error_set(error, ENOSYS, "no listener yet");
}

void api_stop(void) {
}
