/* What makes a clone itself: entropy, the time, its name and its environment. */
#pragma once

#include "base/error.h"

#define IDENTITY_FOLDER "/run/airlock"

/* At boot: opens all that identity_serve needs, so that it only has to write. */
int identity_prepare(Error *error);
