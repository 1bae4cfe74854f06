#pragma once

#include "vmm/vmm.h"

/* Where the jail has QEMU's firmware. */
#define QEMU_FIRMWARE_PATH "/vm/firmware"

/* Finds a QEMU that is new enough, with all the files that it loads. */
int qemu_probe(Vmm *vmm, Error *error);
