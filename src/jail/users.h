/* Where jails' host uids come from. */
#pragma once

#include "base/error.h"

int users_init(Error *error);
/* Whether we are root only of a user namespace, where there are no devices to be made. */
bool users_are_subordinate(void);
