/* The last of what a VMM and its guest's kernel printed, kept only to say why a guest ended. */
#pragma once

#include "jail/jail.h"

typedef struct Console Console;

/* Takes over `fd`. A guest that halts stays silent for ever, so then this kills `jail`. */
Console *console_new(int fd, Jail *jail);
void console_free(Console *console);
/* Describes the end of a VMM that `how` says has exited. */
void console_explain(Console *console, const char *how, Error *cause);
