/* The stand-in's sandboxes: each is a child process that runs the agent's code. */
#pragma once

#include "wire/mux.h"

typedef struct Guest {
    char id[48];
    pid_t pid;
    Mux *mux;
    Task *monitor;
    bool is_ending, has_failed, was_reported;
    LIST_ENTRY(Guest) link;
} Guest;

/* Woken when a guest fails or goes. */
extern Condition guests_changed;

/* Gives this process its own mounts, with `folder` as a place for root images. */
int guests_init(const char *folder, Error *error);
Guest *guests_first(void);
Guest *guest_find(const char *id);
/* `request` is control's "create". */
int guest_create(const json_t *request, Error *error);
void guest_destroy(Guest *guest);
