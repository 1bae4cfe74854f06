/* The guest's TCP connections. Each runs in a task, and ends when that is cancelled. */
#pragma once

/* Accepts from now on. */
void flows_start(int listener);
/* Closes what the current policy would not let begin, and waits until that is done. */
void flows_enforce(void);
void flows_close_all(void);
