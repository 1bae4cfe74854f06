/* Baselines: the VMM and the agent driven directly, with no server. Times start when the VMM is
 * executed, so they leave out even the jail and the network. */
#pragma once

#include "bench/bench.h"
#include "node/stock/base.h"

typedef struct Bare {
    Host host;
    Base *base;
} Bare;

int bare_open(Bench *bench, Bare *ret, Error *error);
void bare_close(Bare *bare);
#define AUTO_BARE CLEANUP(bare_close) Bare

/* Until the agent's first reply. */
int bare_time_boot(Bare *bare, double *ret_ms, Error *error);
int bare_time_restore(Bare *bare, double *ret_ms, Error *error);

/* The agent moving frames from or to its own memory. Its rate drifts with the host's other load, so
 * it stays open and takes turns with the work that it is compared with. */
typedef struct RawChannel {
    Bare bare;
    Slot *slot;
} RawChannel;

int raw_channel_open(Bench *bench, RawChannel *ret, Error *error);
void raw_channel_close(RawChannel *channel);
#define AUTO_RAW_CHANNEL CLEANUP(raw_channel_close) RawChannel
/* In MB/s. */
int raw_channel_time(RawChannel *channel, bool from_guest, double *ret_rate, Error *error);
