/* One call that runs a command and returns its result. */
#pragma once

#include "api/native/route.h"

RouteHandler exec_command;
