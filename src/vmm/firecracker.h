/* The Firecracker driver: KVM only, with vsock as the channel to the agent. */
#pragma once

#include "vmm/vmm.h"

/* Earlier releases can break vsock connections after a restore. */
#define FIRECRACKER_VERSION_MIN "1.16.1"

/* Finds AIRLOCK_FIRECRACKER, or else `firecracker` on PATH. -ENOENT means that it is not installed.
 */
int firecracker_probe(Vmm *vmm, Error *error);
