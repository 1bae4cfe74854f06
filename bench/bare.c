#include "bench/bare.h"

#include "base/log.h"
#include "node/errand.h"
#include "node/storage.h"

#include <stdlib.h>

#define CHANNEL_BYTES (128 * MIB)
#define CHANNEL_ROUNDS 3

int bare_open(Bench *bench, Bare *ret, Error *error) {
    AUTO_FREE char *folder = xasprintf("%s/bare", bench_folder(bench));
    TRY(host_open(folder, &ret->host, error));
    TRY(storage_start(folder, error));
    return base_open(&ret->host, template_default(), &template_default()->shape, &ret->base, error);
}

void bare_close(Bare *bare) {
    base_free(TAKE(bare->base));
    storage_stop();
    host_close(&bare->host);
}

int bare_time_boot(Bare *bare, double *ret_ms, Error *error) {
    AUTO_FREE char *folder = xasprintf("%s/cold", bare->host.folder);
    Slot *slot = NULL;
    int result = base_boot(&bare->host, bare->base, folder, &slot, error);
    if (result == 0)
        *ret_ms = milliseconds_since(slot->vm->executed_ns);
    slot_free(slot);
    host_remove(folder);
    return result;
}

static int restore(Bare *bare, Slot **ret, Error *error) {
    TRY(slot_prepare(&bare->host, &bare->base->origin, ret, error));
    double vmm_ms = milliseconds_since((*ret)->vm->executed_ns);
    TRY(slot_start(*ret, error));
    TRY(errand_identify(*ret, bare->base->template, NULL, NULL, error));
    log_debug("a bare restore, in ms: VMM %.1f, guest %.1f", vmm_ms,
              milliseconds_since((*ret)->vm->executed_ns) - vmm_ms);
    return 0;
}

int bare_time_restore(Bare *bare, double *ret_ms, Error *error) {
    AUTO_SLOT Slot *slot = NULL;
    TRY(restore(bare, &slot, error));
    *ret_ms = milliseconds_since(slot->vm->executed_ns);
    return 0;
}

static int time_channel(Slot *slot, bool from_guest, double *ret_rate, Error *error) {
    json_auto_t *request = json_pack("{ss sI}", "op", "channel.test", "bytes",
                                     (json_int_t)(from_guest ? CHANNEL_BYTES : 0));
    AUTO_FREE void *block = xcalloc(1, STREAM_CHUNK);
    int64_t start = clock_monotonic_ns();
    AUTO_STREAM Stream *stream = NULL;
    TRY(mux_open(slot->agent, request, &stream, error));
    for (size_t sent = 0; !from_guest && sent < CHANNEL_BYTES; sent += STREAM_CHUNK)
        TRY(stream_send_data(stream, 0, 0, block, STREAM_CHUNK, error));
    stream_finish(stream);
    for (Received item = {0}; !item.message;)
        if (stream_receive(stream, FOREVER, &item, error) <= 0)
            return error_wrap(error, -EIO, "the channel failed");
    *ret_rate = (double)CHANNEL_BYTES / 1e3 / milliseconds_since(start);
    return 0;
}

int raw_channel_open(Bench *bench, RawChannel *ret, Error *error) {
    TRY(bare_open(bench, &ret->bare, error));
    TRY(restore(&ret->bare, &ret->slot, error));
    double rate; /* the guest translates its code first */
    TRY(time_channel(ret->slot, true, &rate, error));
    return time_channel(ret->slot, false, &rate, error);
}

void raw_channel_close(RawChannel *channel) {
    slot_free(TAKE(channel->slot));
    bare_close(&channel->bare);
}

int raw_channel_time(RawChannel *channel, bool from_guest, double *ret_rate, Error *error) {
    double rates[CHANNEL_ROUNDS];
    for (size_t i = 0; i < COUNT(rates); i++)
        TRY(time_channel(channel->slot, from_guest, &rates[i], error));
    *ret_rate = percentile(rates, COUNT(rates), 50);
    return 0;
}
