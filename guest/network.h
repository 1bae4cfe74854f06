#pragma once

#include "base/error.h"

/* Brings up loopback and, if the guest has one, the device that leads to its gateway. */
int network_configure(Error *error);
