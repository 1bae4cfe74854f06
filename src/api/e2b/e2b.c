#include "api/e2b/e2b.h"

int e2b_init(UNUSED const char *data_dir, UNUSED Error *error) {
    return 0;
}

bool e2b_serve(UNUSED Exchange *exchange) {
    return false;
}
