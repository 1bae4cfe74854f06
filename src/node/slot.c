#include "node/slot/internal.h"

#include "base/file.h"
#include "base/id.h"
#include "base/log.h"
#include "base/offload.h"
#include "base/text.h"
#include "store/sparse.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CONNECT_TIMEOUT_MS 600000 /* a boot, on a crowded host that emulates */
#define ANSWER_TIMEOUT_MS 60000
#define EXIT_NOTICE_MS 1000

typedef struct Copy {
    const char *source, *target;
    Error *error;
} Copy;

static int copy_disk(void *argument) {
    const Copy *copy = argument;
    return sparse_clone(copy->source, copy->target, copy->error);
}

static int copy_file(const char *source, const char *target, Error *error) {
    return offload(copy_disk, &(Copy){source, target, error});
}

static char *path_or(const char *given, const char *folder, const char *name) {
    return given ? xstrdup(given) : xasprintf("%s/%s", folder, name);
}

/* `files` is the folder of the snapshot or the boot files. */
static int spawn(Slot *slot, const Origin *origin, const char *files, Error *error) {
    const Host *host = slot->host;
    AUTO_FREE char *root =
        path_or(origin->root, origin->image ? origin->image->folder : "", "root.erofs");
    AUTO_FREE char *modules =
        path_or(origin->boot ? NULL : origin->modules, host->kernel.folder, "modules.erofs");
    AUTO_FREE char *kernel = xasprintf("%s/vmlinux", host->kernel.folder);
    AUTO_FREE char *initramfs = xasprintf("%s/initramfs", files);
    AUTO_FREE char *memory = path_or(origin->boot ? slot->memory : origin->memory, files, "memory");
    AUTO_FREE char *state = path_or(origin->state, files, "state");
    VmSpec spec = {.shape = origin->shape,
                   .folder = slot->folder,
                   .drives = {root, modules, slot->disk},
                   .kernel = origin->boot ? kernel : NULL,
                   .initramfs = origin->boot ? initramfs : NULL,
                   .memory = memory,
                   .state = origin->boot ? NULL : state,
                   .network_fd = egress_namespace(slot->egress),
                   .uid = slot->uids[VMM_UID],
                   .cgroup = slot->name,
                   .outlives = host->guests_outlive};
    return vm_spawn(&host->vmm, &spec, &slot->vm, error);
}

static int make_files(Slot *slot, const Origin *origin, const char *files, Error *error) {
    slot->disk = xasprintf("%s/disk", origin->boot ? files : slot->folder);
    slot->memory = origin->boot ? xasprintf("%s/memory", files) : NULL;
    if (origin->boot && origin->snapshot)
        return 0;
    if (origin->boot) {
        TRY(image_make_boot_files(&slot->host->kernel, origin->shape.disk_mib, files, error));
        unlink(slot->disk);
    }
    AUTO_FREE char *saved = path_or(origin->disk, files, "disk");
    return copy_file(saved, slot->disk, error);
}

GatewayCgroup slot_gateway_cgroup(const char *slot_name) {
    GatewayCgroup cgroup;
    snprintf(cgroup.name, sizeof cgroup.name, "%s-gateway", slot_name);
    return cgroup;
}

Slot *slot_new(const Host *host, const char *name) {
    Slot *slot = NEW(Slot);
    *slot = (Slot){.host = host, .folder = xasprintf("%s/%s", host->slots, name)};
    TEXT_COPY(slot->name, name);
    return slot;
}

int slot_open_egress(Slot *slot, pid_t pid, Error *error) {
    GatewayCgroup cgroup = slot_gateway_cgroup(slot->name);
    EgressSpec spec = {.folder = slot->folder,
                       .cgroup = cgroup.name,
                       .vmm_uid = slot->uids[VMM_UID],
                       .gateway_uid = slot->uids[GATEWAY_UID]};
    return pid ? egress_adopt(&spec, pid, &slot->egress, error)
               : egress_prepare(&spec, &slot->egress, error);
}

/* Those of the host's settings. A base snapshot's key covers them, so none need be lifted. */
static int limit_as_host(Slot *slot, Error *error) {
    const VmRates *rates = &slot->host->vmm.rates;
    bool has_any = rates->disk_bytes || rates->disk_operations || rates->network_bytes;
    return has_any ? slot_limit(slot, &(SlotLimits){0}, error) : 0;
}

int slot_prepare(const Host *host, const Origin *origin, Slot **ret, Error *error) {
    char name[sizeof((Slot *)0)->name];
    random_hex(name, sizeof name / 2);
    AUTO_SLOT Slot *slot = slot_new(host, name);
    slot->boots = origin->boot;
    slot->is_paused = true;
    const char *files = origin->snapshot ? origin->snapshot : slot->folder;
    TRY(folder_make(slot->folder, 0700, error));
    for (size_t i = 0; i < COUNT(slot->uids); i++)
        TRY(jail_uid_take(&slot->uids[i], error));
    TRY(make_files(slot, origin, files, error));
    TRY(slot_open_egress(slot, 0, error));
    TRY(spawn(slot, origin, files, error));
    if (!origin->boot)
        TRY(vm_load(slot->vm, error));
    TRY(limit_as_host(slot, error));
    *ret = TAKE(slot);
    return 0;
}

int slot_connect(Slot *slot, Error *error) {
    int fd = vm_connect(slot->vm, deadline_in(CONNECT_TIMEOUT_MS), error);
    TRY(fd);
    bool emulated = !vmm_uses_kvm(slot->vm->vmm);
    slot->agent =
        mux_new(fd, &(MuxOptions){.dialed = true, .greet = true, .is_peer_emulated = emulated});
    return 0;
}

int slot_start(Slot *slot, Error *error) {
    mux_free(TAKE(slot->agent));
    bool boots = slot->boots;
    TRY(boots ? vm_boot(slot->vm, error) : vm_resume(slot->vm, error));
    slot->boots = slot->is_paused = false;
    if (boots) /* only now has Firecracker any drives */
        TRY(slot_apply_limits(slot, error));
    return slot_connect(slot, error);
}

bool slot_agent_can_answer(const Slot *slot) {
    return !slot->is_paused && slot->agent && !mux_has_failed(slot->agent);
}

int slot_call_agent(Slot *slot, json_t *request, Error *error) {
    json_auto_t *owned = request;
    if (!slot->agent)
        return error_set(error, EHOSTDOWN, "the guest is not running");
    Error cause = {0};
    int result = mux_call(slot->agent, owned, deadline_in(ANSWER_TIMEOUT_MS), NULL, &cause);
    if (result == -ETIMEDOUT)
        return error_set(error, ETIMEDOUT, "the guest did not answer in time");
    if (result < 0 && mux_has_failed(slot->agent))
        slot_explain(slot, &cause);
    return result < 0 ? error_negative(error_copy(error, &cause)) : 0;
}

/* The guest stays frozen for as long as the stream is open. */
static int freeze_disks(Slot *slot, Stream **ret, Error *error) {
    json_auto_t *request = json_pack("{ss}", "op", "disk.freeze");
    TRY(mux_open(slot->agent, request, ret, error));
    return stream_receive_message(*ret, deadline_in(ANSWER_TIMEOUT_MS), NULL, error);
}

/* Given room in the socket, a paused QEMU finishes the guest's writes. That would change its memory
 * after its devices had been saved, and the two would then not load together. */
static void hold_agent(Slot *slot, bool is_held) {
    if (slot->agent)
        mux_hold_input(slot->agent, is_held);
}

int slot_pause(Slot *slot, bool flush, Error *error) {
    AUTO_STREAM Stream *freezing = NULL;
    flush = flush && slot_agent_can_answer(slot);
    bool is_lifted = flush && slot_lift_limits(slot);
    Error cause;
    if (flush && freeze_disks(slot, &freezing, &cause) < 0)
        log_warning("a guest is paused without having flushed its disks: %s", cause.message);
    /* A pause that was sent and not awaited would leave is_paused wrong. */
    TASK_SHIELD;
    if (is_lifted)
        TRY(slot_apply_limits(slot, error));
    hold_agent(slot, true);
    int result = vm_pause(slot->vm, error);
    slot->is_paused |= result >= 0;
    hold_agent(slot, slot->is_paused);
    return result;
}

int slot_continue(Slot *slot, Error *error) {
    if (!slot->agent)
        return slot_start(slot, error);
    TRY(vm_resume(slot->vm, error));
    slot->is_paused = false;
    hold_agent(slot, false);
    if (slot->vm->is_cut_off) {
        Error cause;
        error_describe(&cause, ENOTCONN, NULL, "saving the guest ended its connection");
        mux_fail(slot->agent, &cause);
    }
    return 0;
}

int slot_refresh(Slot *slot, Error *error) {
    char entropy[65];
    random_hex(entropy, sizeof entropy / 2);
    return slot_call_agent(
        slot,
        json_pack("{ss ss sI}", "op", "identity", "entropy", entropy, "time_ns", clock_unix_ns()),
        error);
}

int slot_save_names(const Slot *slot, const char *file, Error *error) {
    AUTO_FREE char *names = xasprintf("%s/names", slot->folder);
    return file_exists(names) ? copy_file(names, file, error) : file_write(file, "", error);
}

int slot_restore_names(Slot *slot, const char *file, Error *error) {
    AUTO_FREE char *names = xasprintf("%s/names", slot->folder);
    return copy_file(file, names, error);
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

void slot_release(Slot *slot) {
    for (size_t i = 0; i < COUNT(slot->uids); i++)
        jail_uid_release(slot->uids[i]);
    free(slot->folder);
    free(slot->disk);
    free(slot->memory);
    free(slot);
}

void slot_free(Slot *slot) {
    if (!slot)
        return;
    TASK_SHIELD;
    mux_free(slot->agent);
    vm_free(slot->vm);
    egress_free(slot->egress);
    host_remove(slot->folder);
    slot_release(slot);
}
