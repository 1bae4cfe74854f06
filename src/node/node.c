#include "node/node.h"

#include "base/log.h"
#include "base/setting.h"
#include "node/build.h"
#include "node/cached.h"
#include "node/link.h"
#include "node/resident.h"
#include "node/room.h"
#include "node/stock/stock.h"
#include "node/storage.h"

#include <stdlib.h>

#define SPARES_MAX 256
#define FAREWELL_MS 20

static struct {
    Host host;
    int64_t memory_mib;
    const char *waiting_for; /* NULL once a create would succeed */
} node;

static void set_waiting_for(const char *what) {
    node.waiting_for = what;
    node_status_set("waiting_for", what ? json_string(what) : NULL);
}

static void announce_digests(void) {
    json_t *digests = json_object();
    for (size_t i = 0; i < template_count; i++) {
        json_auto_t *built = stocks_describe(&templates[i]);
        json_object_set(digests, templates[i].name, json_object_get(built, "digest"));
    }
    node_status_set("digests", digests);
}

static int serve_describe(UNUSED void *context, Stream *stream, UNUSED json_t *request,
                          Error *error) {
    const Vmm *vmm = &node.host.vmm;
    PoolCounts counts = stocks_count();
    return stream_send_packed(stream, error, "{ss ss ss sb sI sI sI sI sI sI sI}", "driver",
                              vmm->driver->name, "accelerator", vmm->accelerator, "version",
                              vmm->version, "ready", !node.waiting_for, "memory_mib",
                              node.memory_mib, "sandboxes", (json_int_t)residents_count(), "slots",
                              counts.slots, "pooled", counts.guests, "warm", counts.warm_guests,
                              "slot_misses", counts.slot_misses, "pool_misses", counts.pool_misses);
}

static int serve_template(UNUSED void *context, Stream *stream, json_t *request, Error *error) {
    const Template *template = template_find(json_get_string(request, "template"));
    return stream_send_packed(stream, error, "{so?}", "built",
                              template ? stocks_describe(template) : NULL);
}

static void add_routes(void) {
    static const StreamRoute routes[] = {
        {"watch", watch_serve},
        {"describe", serve_describe},
        {"template", serve_template},
    };
    node_routes(routes, COUNT(routes));
}

static int await_room(Error *error) {
    const Host *host = &node.host;
    for (bool told = false;
         room_check(host->slots, host->disk_reserve_mib, &template_default()->shape, error) < 0;
         told = true) {
        if (!told)
            log_warning("%s; waiting for more", error->message);
        TRY(task_sleep(1000));
    }
    return 0;
}

static int start(const char *data_dir, Error *error) {
    /* Clones share most of their memory, so twice the host's is a cautious promise. */
    node.memory_mib = 2 * room_memory_total_mib();
    int64_t slots = 2, guests = 2;
    TRY(setting_integer("AIRLOCK_MEMORY_MIB", SHAPE_MEMORY_MIB_MIN, INT32_MAX, &node.memory_mib,
                        error));
    TRY(setting_integer("AIRLOCK_SLOTS", 0, SPARES_MAX, &slots, error));
    TRY(setting_integer("AIRLOCK_POOL_SIZE", 0, SPARES_MAX, &guests, error));
    AUTO_FREE char *folder = xasprintf("%s/node", data_dir);
    AUTO_FREE char *socket_path = xasprintf("%s/node.sock", data_dir);
    node_status_set("memory_mib", json_integer(node.memory_mib));
    set_waiting_for("the default template");
    stocks_init(&node.host, (size_t)slots, (size_t)guests, announce_digests);
    TRY(storage_start(folder, error));
    TRY(host_open(folder, &node.host, error));
    TRY(residents_start(&node.host, error));

    const Vmm *vmm = &node.host.vmm;
    node_status_set("driver", json_string(vmm->driver->name));
    node_status_set("accelerator", json_string(vmm->accelerator));
    log_info("using %s %s with %s: %s", vmm->driver->name, vmm->version, vmm->accelerator,
             vmm->why);
    if (!vmm_uses_kvm(vmm))
        log_warning("emulation is no security boundary, so the jail around each VMM is; "
                    "--accelerator kvm refuses to run this way");
    cached_report_start(folder);
    add_routes();
    builds_serve();
    TRY(link_listen(socket_path, node_dispatch, error));
    announce_digests();
    TRY(watch_await_control(&node.host.ca));
    TRY(await_room(error));
    Stock *stock;
    TRY(stock_acquire(template_default(), &template_default()->shape, &stock, error));
    stock_release(stock);
    set_waiting_for(NULL);
    log_info("ready");
    return 0;
}

int node_serve(const char *data_dir, Error *error) {
    watch_init(residents_list);
    int result = start(data_dir, error);
    if (result == 0)
        condition_wait(&(Condition){0}, FOREVER);
    TASK_SHIELD;
    set_waiting_for("a restart");
    if (!host_is_handing_over())
        link_drain();
    residents_stop();
    stocks_done();
    task_sleep(FAREWELL_MS); /* for the last events to be written */
    link_stop();
    cached_report_stop();
    watch_done();
    host_close(&node.host);
    storage_stop();
    return result;
}
