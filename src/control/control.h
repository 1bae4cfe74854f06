/* Starts and stops everything in control/. */
#pragma once

#include "base/error.h"

int control_start(const char *data_dir, Error *error);
/* Also after a failed start. */
void control_stop(void);
