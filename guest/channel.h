#pragma once

#include "base/error.h"

/* Serves the host over its serial port or vsock, across restores. Returns only on failure. */
int channel_serve(Error *error);
