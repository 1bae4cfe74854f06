/* Runs blocking work (disk, hashing, libcurl) on a thread while the calling task waits. */
#pragma once

/* Returns what `function` returns. The wait ignores cancellation, so `argument` may live on the
 * caller's stack. `function` must not touch the loop, tasks or anything that tasks share. At most
 * 32 run at once; more wait their turn. */
int offload(int (*function)(void *argument), void *argument);
