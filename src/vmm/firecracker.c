/* Firecracker makes its own sockets and snapshot files, so its jail has one writable folder. That
 * is taken back before the guest runs its first instruction: from then on the process can write to
 * the files that are there, but cannot add or replace any. */
#include "vmm/firecracker.h"

#include "base/offload.h"
#include "base/text.h"
#include "vmm/firecracker_api.h"
#include "vmm/firecracker_output.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define JAILED_PROGRAM "/vm/firecracker"
#define JAILED_FOLDER "/vm/run"
#define API_NAME "/api.sock"
#define VSOCK_NAME "/vsock.sock"
#define STATE_NAME "/state"
#define CHANGES_NAME "/changes"

#define CALL_TIMEOUT_MS 10000
#define SAVE_TIMEOUT_MS_PER_MIB 100
#define RETRY_MS_MAX 50
#define CONSOLE_BYTES_PER_SECOND (64 * KIB)
#define ENTROPY_BYTES_PER_SECOND MIB

/* Firecracker exits when the keyboard controller resets the machine, and has nothing else to probe.
 */
#define KERNEL_ARGUMENTS "reboot=k pci=off i8042.noaux i8042.nomux i8042.dumbkbd swiotlb=noforce"

typedef struct Firecracker {
    FirecrackerApi *api;
    char *folder;  /* JAILED_FOLDER, as the host sees it */
    char *memory;  /* the file that a save writes memory to, likewise */
    int parent_fd; /* the memory that a restored guest began with */
    bool has_network;
} Firecracker;

static char *host_path(const Firecracker *self, const char *name) {
    return xasprintf("%s%s", self->folder, name);
}

static int call(Vm *vm, const char *request, json_t *body, Error *error) {
    Firecracker *self = vm->private;
    return firecracker_api_call(self->api, request, body, CALL_TIMEOUT_MS, NULL, error);
}

/* NULL, which leaves the field out, if there is no limit. */
static json_t *token_bucket(int64_t per_second) {
    if (per_second == 0)
        return NULL;
    return json_pack("{s:I, s:i}", "size", (json_int_t)per_second, "refill_time", 1000);
}

static json_t *rate_limiter(int64_t bytes, int64_t operations) {
    if (bytes == 0 && operations == 0)
        return NULL;
    return json_pack("{s:o*, s:o*}", "bandwidth", token_bucket(bytes), "ops",
                     token_bucket(operations));
}

/* Firecracker announces neither its socket nor a listener in the guest, so both are tried again. */
static int wait_to_retry(Vm *vm, int *delay_ms, Deadline deadline, Error *error) {
    if (clock_monotonic_ms() >= deadline)
        return -ETIMEDOUT;
    *delay_ms = MIN(*delay_ms + 1, RETRY_MS_MAX);
    const char *how;
    int result = jail_wait(vm->jail, MIN(deadline, deadline_in(*delay_ms)), &how);
    if (result == -ECANCELED)
        return error_set(error, ECANCELED, "stopped waiting for Firecracker");
    return result == 0 ? error_set(error, EIO, "Firecracker is no longer running") : 0;
}

static int make_output_file(const Firecracker *self, const char *name, uid_t uid, Error *error) {
    AUTO_FREE char *path = host_path(self, name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 || fchown(fd, uid, (gid_t)-1) < 0 ? error_errno(error, "cannot create %s", path)
                                                    : 0;
}

static int lend_folder(const Firecracker *self, uid_t uid, Error *error) {
    if (mkdir(self->folder, 0700) < 0)
        return error_errno(error, "cannot create %s", self->folder);
    TRY(make_output_file(self, STATE_NAME, uid, error));
    TRY(make_output_file(self, CHANGES_NAME, uid, error));
    if (chown(self->folder, uid, (gid_t)-1) < 0)
        return error_errno(error, "cannot hand over %s", self->folder);
    return 0;
}

static int take_folder_back(const Firecracker *self, Error *error) {
    if (chown(self->folder, geteuid(), (gid_t)-1) < 0 || chmod(self->folder, 0711) < 0)
        return error_errno(error, "cannot take back %s", self->folder);
    return 0;
}

typedef struct ProgramCopy {
    const char *source;
    const char *target;
    Error *error;
} ProgramCopy;

static int copy_program(void *argument) {
    const ProgramCopy *copy = argument;
    AUTO_CLOSE int source = open(copy->source, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return error_set(copy->error, EIO, "Firecracker is no longer at %s", copy->source);
    AUTO_CLOSE int target = open(copy->target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0500);
    ssize_t sent = target < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(target, source, NULL, 16 * MIB);
    if (sent < 0 || fchmod(target, 0555) < 0)
        return error_errno(copy->error, "cannot copy Firecracker to %s", copy->target);
    return 0;
}

/* As under Firecracker's jailer, each process runs its own copy, so that no two share code pages
 * whose timing one could watch. */
static int start_process(Vm *vm, const VmSpec *spec, Error *error) {
    const Firecracker *self = vm->private;
    AUTO_FREE char *program = xasprintf("%s/firecracker", spec->folder);
    TRY(offload(copy_program, &(ProgramCopy){vm->vmm->program, program, error}));
    const JailMount mounts[] = {{program, JAILED_PROGRAM, false},
                                {self->folder, JAILED_FOLDER, true}};
    const char *api = JAILED_FOLDER API_NAME;
    const char *argv[] = {JAILED_PROGRAM, "--api-sock", api, "--level", "Error", NULL};
    JailSpec extra = {.argv = argv, .mounts = mounts, .mount_count = COUNT(mounts)};
    return vm_start_process(vm, spec, &extra, error);
}

static int await_api(Vm *vm, Error *error) {
    const Firecracker *self = vm->private;
    Deadline deadline = deadline_in(CALL_TIMEOUT_MS);
    json_auto_t *reply = NULL;
    int result;
    for (int delay_ms = 0;
         (result = firecracker_api_call(self->api, "GET /version", NULL, CALL_TIMEOUT_MS, &reply,
                                        error)) == -ENOTCONN;) {
        result = wait_to_retry(vm, &delay_ms, deadline, error);
        if (result == -ETIMEDOUT)
            return error_set(error, ETIMEDOUT, "Firecracker did not open its socket within %d ms",
                             CALL_TIMEOUT_MS);
        TRY(result);
    }
    TRY(result);
    /* Snapshots are labelled with the version that was probed. */
    const char *version = json_get_string(reply, "firecracker_version");
    if (!text_equal(version, vm->vmm->version))
        return error_set(error, ENOTRECOVERABLE,
                         "%s changed from version %s to %.32s; restart the server to use it",
                         vm->vmm->program, vm->vmm->version, version ? version : "none");
    return 0;
}

static int firecracker_spawn(Vm *vm, const VmSpec *spec, Error *error) {
    Firecracker *self = vm->private = NEW(Firecracker);
    self->parent_fd = spec->kernel ? -1 : open(spec->memory, O_RDONLY | O_CLOEXEC);
    if (!spec->kernel && self->parent_fd < 0)
        return error_errno(error, "cannot open %s", spec->memory);
    self->has_network = spec->network_fd != JAIL_NETWORK_EMPTY;
    self->folder = xasprintf("%s/run", spec->folder);
    self->memory = spec->kernel ? xstrdup(spec->memory) : host_path(self, CHANGES_NAME);
    AUTO_FREE char *api = host_path(self, API_NAME);
    self->api = firecracker_api_new(api);

    TRY(lend_folder(self, spec->uid, error));
    TRY(start_process(vm, spec, error));
    TRY(await_api(vm, error));
    /* A snapshot holds every other limit, but not this one. */
    return call(vm, "PUT /serial",
                json_pack("{s:o}", "rate_limiter", token_bucket(CONSOLE_BYTES_PER_SECOND)), error);
}

static int attach_drive(Vm *vm, int index, Error *error) {
    const VmRates *rates = &vm->vmm->rates;
    AUTO_FREE char *id = xasprintf("drive%d", index);
    AUTO_FREE char *request = xasprintf("PUT /drives/%s", id);
    return call(vm, request,
                json_pack("{s:s, s:s, s:b, s:b, s:o*}", "drive_id", id, "path_on_host",
                          vm_drive_paths[index], "is_root_device", false, "is_read_only",
                          index != GUEST_DRIVE_SCRATCH, "rate_limiter",
                          rate_limiter(rates->disk_bytes, rates->disk_operations)),
                error);
}

static int attach_network(Vm *vm, Error *error) {
    int64_t bytes = vm->vmm->rates.network_bytes;
    return call(vm, "PUT /network-interfaces/eth0",
                json_pack("{s:s, s:s, s:s, s:o*, s:o*}", "iface_id", "eth0", "host_dev_name",
                          GUEST_TAP_NAME, "guest_mac", GUEST_MAC, "rx_rate_limiter",
                          rate_limiter(bytes, 0), "tx_rate_limiter", rate_limiter(bytes, 0)),
                error);
}

static int attach_devices(Vm *vm, Error *error) {
    const Firecracker *self = vm->private;
    for (int index = 0; index < GUEST_DRIVE_COUNT; index++)
        TRY(attach_drive(vm, index, error));
    if (self->has_network)
        TRY(attach_network(vm, error));
    TRY(call(vm, "PUT /entropy",
             json_pack("{s:o}", "rate_limiter", rate_limiter(ENTROPY_BYTES_PER_SECOND, 0)), error));
    return call(
        vm, "PUT /vsock",
        json_pack("{s:i, s:s}", "guest_cid", GUEST_VSOCK_CID, "uds_path", JAILED_FOLDER VSOCK_NAME),
        error);
}

static int firecracker_boot(Vm *vm, Error *error) {
    AUTO_FREE char *common = vm_kernel_arguments(vm, "vsock");
    TRY(call(vm, "PUT /machine-config",
             json_pack("{s:i, s:i, s:b}", "vcpu_count", vm->shape.vcpu, "mem_size_mib",
                       vm->shape.memory_mib, "track_dirty_pages", true),
             error));
    TRY(call(vm, "PUT /boot-source",
             json_pack("{s:s, s:s, s:s+}", "kernel_image_path", VM_KERNEL_PATH, "initrd_path",
                       VM_INITRAMFS_PATH, "boot_args", common, " " KERNEL_ARGUMENTS),
             error));
    TRY(attach_devices(vm, error));
    TRY(take_folder_back(vm->private, error));
    return call(vm, "PUT /actions", json_pack("{s:s}", "action_type", "InstanceStart"), error);
}

static int firecracker_load(Vm *vm, Error *error) {
    TRY(call(vm, "PUT /snapshot/load",
             json_pack("{s:s, s:{s:s, s:s}, s:b, s:b}", "snapshot_path", VM_STATE_PATH,
                       "mem_backend", "backend_type", "File", "backend_path", VM_MEMORY_PATH,
                       "track_dirty_pages", true, "resume_vm", false),
             error));
    return take_folder_back(vm->private, error);
}

static int firecracker_resume(Vm *vm, Error *error) {
    return call(vm, "PATCH /vm", json_pack("{s:s}", "state", "Resumed"), error);
}

static int firecracker_pause(Vm *vm, Error *error) {
    return call(vm, "PATCH /vm", json_pack("{s:s}", "state", "Paused"), error);
}

static int firecracker_connect(Vm *vm, Deadline deadline, Error *error) {
    AUTO_FREE char *path = host_path(vm->private, VSOCK_NAME);
    int result = 0;
    for (int delay_ms = 0; result == 0;) {
        result = firecracker_vsock_dial(path, GUEST_VSOCK_PORT, deadline, error);
        if (result >= 0)
            return result;
        if (result == -ECONNREFUSED)
            result = wait_to_retry(vm, &delay_ms, deadline, error);
    }
    if (result == -ETIMEDOUT)
        return error_set(error, ETIMEDOUT, "the guest's agent did not accept a connection in time");
    return result;
}

typedef struct Saving {
    const Firecracker *self;
    uint64_t memory_size;
    bool is_diff;
    int state_fd;
    Delta *changes;
    Error *error;
} Saving;

static int keeps_holes(void *folder) {
    return firecracker_output_keeps_holes(folder);
}

static int collect_output(void *argument) {
    const Saving *saving = argument;
    const Firecracker *self = saving->self;
    AUTO_FREE char *state = host_path(self, STATE_NAME);
    TRY(firecracker_output_copy_state(state, saving->state_fd, saving->error));
    if (!saving->changes)
        return firecracker_output_check_memory(self->memory, saving->memory_size, saving->error);
    return firecracker_output_add_changes(self->memory, saving->is_diff, self->parent_fd,
                                          saving->memory_size, saving->changes, saving->error);
}

/* A diff holds the pages written since the last one, and Firecracker lays it over what its file
 * already has. So that file always holds all that changed since the boot or the restore. */
static int firecracker_save(Vm *vm, int state_fd, Delta *changes, Error *error) {
    Firecracker *self = vm->private;
    bool is_restored = self->parent_fd >= 0;
    if (is_restored != (changes != NULL))
        return error_set(error, EINVAL, "only a restored guest is saved as changes, and always");
    Saving saving = {.self = self,
                     .memory_size = (uint64_t)vm->shape.memory_mib * MIB,
                     .is_diff = !is_restored || offload(keeps_holes, self->folder),
                     .state_fd = state_fd,
                     .changes = changes,
                     .error = error};
    json_t *body = json_pack("{s:s, s:s, s:s}", "snapshot_type", saving.is_diff ? "Diff" : "Full",
                             "snapshot_path", JAILED_FOLDER STATE_NAME, "mem_file_path",
                             is_restored ? JAILED_FOLDER CHANGES_NAME : VM_MEMORY_PATH);
    int64_t timeout_ms = CALL_TIMEOUT_MS + (int64_t)vm->shape.memory_mib * SAVE_TIMEOUT_MS_PER_MIB;
    TRY(firecracker_api_call(self->api, "PUT /snapshot/create", body, timeout_ms, NULL, error));
    return offload(collect_output, &saving);
}

static void firecracker_release(Vm *vm) {
    Firecracker *self = TAKE(vm->private);
    if (!self)
        return;
    firecracker_api_free(self->api);
    close_at(&self->parent_fd);
    free(self->folder);
    free(self->memory);
    free(self);
}

const VmmDriver firecracker_driver = {
    .name = "firecracker",
    .probe = firecracker_probe,
    .spawn = firecracker_spawn,
    .boot = firecracker_boot,
    .load = firecracker_load,
    .resume = firecracker_resume,
    .pause = firecracker_pause,
    .connect = firecracker_connect,
    .save = firecracker_save,
    .release = firecracker_release,
};
