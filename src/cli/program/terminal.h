/* Our own terminal, if we have one. */
#pragma once

#include "base/json.h"

/* {"cols", "rows"}; 80 by 24 without a terminal. */
json_t *terminal_size(void);
/* A value for TERM that describes it and that a guest knows. */
const char *terminal_type(void);
/* Passes every key on as it is typed, until terminal_restore. */
void terminal_make_raw(void);
void terminal_restore(void);
