/* How a host compares with the advice in Firecracker's guide to production hosts. */
#pragma once

#include <stdbool.h>

typedef struct HostAdvice {
    const char *topic;
    bool is_followed;
    char finding[384];
    const char *remedy; /* for when it is not followed */
} HostAdvice;

#define FIRECRACKER_ADVICE_COUNT 9

/* Reads /proc and /sys under `root`, which is "" for this host. `program` is an absolute path there
 * without links. */
void firecracker_advise(const char *root, const char *program,
                        HostAdvice ret[FIRECRACKER_ADVICE_COUNT]);
