#include "node/slot.h"

#include "base/file.h"
#include "base/id.h"
#include "base/offload.h"
#include "snapshot/sparse.h"

#include <stdlib.h>

#define CONNECT_TIMEOUT_MS 600000 /* a boot, on a crowded host that emulates */
#define EXIT_NOTICE_MS 1000

enum {
    VMM_UID,
    GATEWAY_UID
};

typedef struct Copy {
    const char *source, *target;
    Error *error;
} Copy;

static int copy_disk(void *argument) {
    const Copy *copy = argument;
    return sparse_clone(copy->source, copy->target, copy->error);
}

static int spawn(Slot *slot, const Host *host, const Origin *origin, const char *name,
                 Error *error) {
    AUTO_FREE char *root = xasprintf("%s/root.erofs", origin->image->folder);
    AUTO_FREE char *modules = xasprintf("%s/modules.erofs", host->kernel.folder);
    AUTO_FREE char *kernel = xasprintf("%s/vmlinux", host->kernel.folder);
    AUTO_FREE char *initramfs = xasprintf("%s/initramfs", origin->snapshot);
    AUTO_FREE char *memory = xasprintf("%s/memory", origin->snapshot);
    AUTO_FREE char *state = xasprintf("%s/state", origin->snapshot);
    VmSpec spec = {.shape = origin->shape,
                   .folder = slot->folder,
                   .drives = {root, modules, slot->disk},
                   .kernel = origin->boot ? kernel : NULL,
                   .initramfs = origin->boot ? initramfs : NULL,
                   .memory = memory,
                   .state = origin->boot ? NULL : state,
                   .network_fd = egress_namespace(slot->egress),
                   .uid = slot->uids[VMM_UID],
                   .cgroup = name};
    return vm_spawn(&host->vmm, &spec, &slot->vm, error);
}

int slot_prepare(const Host *host, const Origin *origin, Slot **ret, Error *error) {
    char name[17];
    random_hex(name, sizeof name / 2);
    AUTO_SLOT Slot *slot = NEW(Slot);
    slot->folder = xasprintf("%s/%s", host->slots, name);
    slot->disk = xasprintf("%s/disk", origin->boot ? origin->snapshot : slot->folder);
    slot->boots = origin->boot;
    TRY(folder_make(slot->folder, 0700, error));
    for (size_t i = 0; i < COUNT(slot->uids); i++)
        TRY(jail_uid_take(&slot->uids[i], error));
    AUTO_FREE char *saved_disk = xasprintf("%s/disk", origin->snapshot);
    if (!origin->boot)
        TRY(offload(copy_disk, &(Copy){saved_disk, slot->disk, error}));
    AUTO_FREE char *gateway_cgroup = xasprintf("%s-gateway", name);
    EgressSpec egress = {.folder = slot->folder,
                         .cgroup = gateway_cgroup,
                         .vmm_uid = slot->uids[VMM_UID],
                         .gateway_uid = slot->uids[GATEWAY_UID]};
    TRY(egress_prepare(&egress, &slot->egress, error));
    TRY(spawn(slot, host, origin, name, error));
    if (!origin->boot)
        TRY(vm_load(slot->vm, error));
    *ret = TAKE(slot);
    return 0;
}

int slot_start(Slot *slot, Error *error) {
    mux_free(TAKE(slot->agent));
    TRY(slot->boots ? vm_boot(slot->vm, error) : vm_resume(slot->vm, error));
    slot->boots = false;
    int fd = vm_connect(slot->vm, deadline_in(CONNECT_TIMEOUT_MS), error);
    TRY(fd);
    slot->agent = mux_new(fd, &(MuxOptions){.dialed = true, .greet = true});
    return 0;
}

bool slot_is_alive(Slot *slot) {
    return jail_is_running(slot->vm->jail);
}

void slot_explain(Slot *slot, Error *cause) {
    if (cause->code == -EPROTO) {
        error_describe(cause, EHOSTDOWN, NULL, "the guest broke the protocol: it sent %s",
                       cause->message);
        error_set_reason(cause, "protocol_error");
    } else if (cause->code == -ENOTCONN &&
               vm_wait(slot->vm, deadline_in(EXIT_NOTICE_MS), cause) < 0) {
        error_describe(cause, EHOSTDOWN, NULL, "the guest closed its connection to the host");
        error_set_reason(cause, "protocol_error");
    }
}

void slot_free(Slot *slot) {
    if (!slot)
        return;
    TASK_SHIELD;
    mux_free(slot->agent);
    vm_free(slot->vm);
    if (slot->egress)
        egress_free(slot->egress);
    host_remove(slot->folder);
    for (size_t i = 0; i < COUNT(slot->uids); i++)
        jail_uid_release(slot->uids[i]);
    free(slot->folder);
    free(slot->disk);
    free(slot);
}
