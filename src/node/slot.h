/* A slot: one guest's folder, uids, network and jailed VMM. It serves one sandbox, and is then
 * freed. */
#pragma once

#include "node/egress.h"
#include "node/host.h"

/* What a guest starts from. */
typedef struct Origin {
    const Image *image;
    Shape shape;
    const char *snapshot; /* a folder */
    bool
        boot; /* the folder holds no snapshot yet but boot files, and the guest runs in its files */
} Origin;

typedef struct Slot {
    char *folder;
    char *disk;
    uid_t uids[2];
    Egress *egress;
    Vm *vm;
    bool boots;
    Mux *agent; /* once it has been started */
} Slot;

/* All that can be done before a request: the guest is loaded, and has not run. */
int slot_prepare(const Host *host, const Origin *origin, Slot **ret, Error *error);
/* Lets the guest run, also after a pause, and connects anew to its agent without waiting for an
 * answer. */
int slot_start(Slot *slot, Error *error);
bool slot_is_alive(Slot *slot);
/* After the agent's connection has failed with `cause`: puts the deeper reason there. */
void slot_explain(Slot *slot, Error *cause);
void slot_free(Slot *slot);
DEFINE_CLEANUP(Slot, slot_free)
#define AUTO_SLOT CLEANUP(slot_free_at)
