/* From the initramfs to a working system, on the template's root image. */
#pragma once

#include "base/error.h"

int guest_boot(Error *error);
/* Whether the host is reached by vsock rather than by a serial port. Valid once /proc is mounted.
 */
bool guest_uses_vsock(void);
