#include "vmm/vmm.h"

static int probe(UNUSED Vmm *vmm, Error *error) {
    return error_set(error, ENOSYS, "this build has no Firecracker driver");
}

const VmmDriver firecracker_driver = {.name = "firecracker", .probe = probe};
