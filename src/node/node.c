#include "node/node.h"
#include "jail/jail.h"

int jail_init(Error *error) {
    return error_set(error, ENOSYS, "no node yet");
}

int node_serve(UNUSED const char *data_dir, Error *error) {
    return jail_init(error);
}
