/* What all drivers share: the jail, the console, and saying why a VMM has gone. */
#include "vmm/vmm.h"

#include "base/text.h"
#include "vmm/console.h"
#include "vmm/spares.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <x86intrin.h>

#define VMM_MEMORY_MIB 320 /* beside the guest's: the VMM, its translation cache, disk buffers */
#define VMM_TASKS 128
#define VMM_FILES 256
#define EXIT_NOTICE_MS 500
#define OWN_MOUNTS_MAX 10

const char *const vm_drive_paths[GUEST_DRIVE_COUNT] = {"/vm/root", "/vm/modules", "/vm/disk"};

typedef struct Reading {
    int64_t ns;
    uint64_t ticks;
} Reading;

static Reading read_both_clocks(void) {
    Reading best = {0};
    int64_t best_spread = INT64_MAX;
    for (int i = 0; i < 16; i++) {
        int64_t before = clock_monotonic_ns();
        uint64_t ticks = __rdtsc();
        int64_t spread = clock_monotonic_ns() - before;
        if (spread < best_spread) {
            best_spread = spread;
            best = (Reading){before + spread / 2, ticks};
        }
    }
    return best;
}

/* An emulated guest reads the host's counter. Measuring its rate itself, on a busy host, it would
 * get a clock that drifts. */
static int64_t host_tsc_khz(void) {
    static int64_t khz;
    if (khz == 0) {
        Reading start = read_both_clocks();
        usleep(10000);
        Reading end = read_both_clocks();
        khz = (int64_t)(end.ticks - start.ticks) * 1000000 / (end.ns - start.ns);
    }
    return khz;
}

bool vmm_uses_kvm(const Vmm *vmm) {
    return text_equal(vmm->accelerator, "kvm");
}

char *vm_kernel_arguments(const Vm *vm, const char *channel) {
    /* Emulation is no boundary inside the guest either, and mitigations cost it dearly. A
     * system call that is still being translated takes milliseconds, so it must be preemptible. */
    AUTO_FREE char *emulated =
        vmm_uses_kvm(vm->vmm)
            ? xstrdup("")
            : xasprintf(" mitigations=off preempt=full tsc=reliable tsc_early_khz=%" PRId64,
                        host_tsc_khz());
    /* Huge pages would unshare memory 2 MiB at a time. The rest keeps an idle guest asleep. */
    return xasprintf(
        "console=ttyS0 quiet panic=-1 no_timer_check init_on_alloc=0 cryptomgr.notests "
        "transparent_hugepage=never nowatchdog audit=0 sysctl.vm.stat_interval=120 "
        "sysctl.vm.compaction_proactiveness=0 airlock.channel=%s%s",
        channel, emulated);
}

static size_t own_mounts(const Vm *vm, const VmSpec *spec, JailMount mounts[OWN_MOUNTS_MAX]) {
    size_t count = 0;
    for (int i = 0; i < GUEST_DRIVE_COUNT; i++)
        mounts[count++] = (JailMount){spec->drives[i], vm_drive_paths[i], i == GUEST_DRIVE_SCRATCH};
    mounts[count++] = (JailMount){spec->memory, VM_MEMORY_PATH, spec->kernel != NULL};
    if (spec->kernel) {
        mounts[count++] = (JailMount){spec->kernel, VM_KERNEL_PATH, false};
        mounts[count++] = (JailMount){spec->initramfs, VM_INITRAMFS_PATH, false};
    } else {
        mounts[count++] = (JailMount){spec->state, VM_STATE_PATH, false};
    }
    if (vmm_uses_kvm(vm->vmm))
        mounts[count++] = (JailMount){"/dev/kvm", "/dev/kvm", true};
    if (spec->network_fd >= 0)
        mounts[count++] = (JailMount){"/dev/net/tun", "/dev/net/tun", true};
    return count;
}

/* A named pipe, so that the next node can read on. The VMM's end is open for reading as well, so
 * that its writes never fail for want of a reader. */
static int open_console(const Vm *vm, int access, Error *error) {
    AUTO_FREE char *path = xasprintf("%s/console", vm->folder);
    int fd = mkfifo(path, 0600) < 0 && errno != EEXIST
                 ? -1
                 : open(path, access | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? error_errno(error, "cannot open %s", path) : fd;
}

int vm_cpus(const Shape *shape) {
    return shape->vcpu + 1; /* one for its devices */
}

static char *trace_path(const char *folder) {
    return xasprintf("%s/" VM_TRACE_NAME, folder);
}

int vm_start_process(Vm *vm, const VmSpec *spec, const JailSpec *extra, Error *error) {
    const Vmm *vmm = vm->vmm;
    AUTO_FREE char *writable = NULL;
    AUTO_FREE char *read_only = NULL;
    TRY(spares_create(vm, &writable, &read_only, error));
    AUTO_FREE JailMount *mounts =
        xcalloc(OWN_MOUNTS_MAX + vmm->mount_count + extra->mount_count, sizeof *mounts);
    size_t count = own_mounts(vm, spec, mounts);
    mounts[count++] = (JailMount){writable, SPARES_WRITABLE_PATH, true};
    mounts[count++] = (JailMount){read_only, SPARES_READ_ONLY_PATH, false};
    for (size_t i = 0; i < vmm->mount_count; i++)
        mounts[count++] = vmm->mounts[i];
    for (size_t i = 0; i < extra->mount_count; i++)
        mounts[count++] = extra->mounts[i];
    AUTO_CLOSE int ours = open_console(vm, O_RDONLY, error);
    TRY(ours);
    AUTO_CLOSE int theirs = open_console(vm, O_RDWR, error);
    TRY(theirs);
    AUTO_FREE char *trace = trace_path(vm->folder);

    const Shape *shape = &spec->shape;
    JailSpec jail = *extra;
    jail.mounts = mounts;
    jail.mount_count = count;
    jail.output_fd = theirs;
    jail.network_fd = spec->network_fd;
    jail.uid = spec->uid;
    jail.cgroup = spec->cgroup;
    jail.trace = trace;
    jail.outlives = spec->outlives;
    jail.limits = (JailLimits){
        .memory_mib = shape->memory_mib + VMM_MEMORY_MIB,
        .cpus = vm_cpus(shape),
        .tasks = shape->vcpu + VMM_TASKS,
        .files = VMM_FILES,
        .file_size_mib =
            64 + (shape->disk_mib > shape->memory_mib ? shape->disk_mib : shape->memory_mib),
    };
    TRY(jail_start(&jail, &vm->jail, error));
    vm->executed_ns = clock_monotonic_ns();
    vm->console = console_new(take_fd(&ours), vm->jail);
    return 0;
}

int vm_wait(Vm *vm, Deadline deadline, Error *cause) {
    const char *how;
    TRY(jail_wait(vm->jail, deadline, &how));
    console_explain(vm->console, how, cause);
    return 0;
}

static int explained(Vm *vm, int result, Error *error) {
    /* A VMM that said why it refused, and then exited, has told us more than its console will. */
    bool is_told = result < 0 && error && text_equal(error->reason, "vmm_refusal");
    if (result >= 0 || is_told || !vm->jail || vm_wait(vm, deadline_in(EXIT_NOTICE_MS), error) < 0)
        return result;
    return -EHOSTDOWN;
}

static int give_files(const VmSpec *spec, Error *error) {
    if (spec->kernel) {
        AUTO_CLOSE int fd = open(spec->memory, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0 || ftruncate(fd, (off_t)spec->shape.memory_mib << 20) < 0 ||
            fchown(fd, spec->uid, spec->uid) < 0)
            return error_errno(error, "cannot create %s", spec->memory);
    }
    const char *scratch = spec->drives[GUEST_DRIVE_SCRATCH];
    return chown(scratch, spec->uid, spec->uid) < 0
               ? error_errno(error, "cannot hand over %s", scratch)
               : 0;
}

static Vm *vm_new(const Vmm *vmm, const VmSpec *spec) {
    Vm *vm = NEW(Vm);
    *vm = (Vm){.vmm = vmm, .shape = spec->shape, .folder = xstrdup(spec->folder), .uid = spec->uid};
    return vm;
}

int vm_spawn(const Vmm *vmm, const VmSpec *spec, Vm **ret, Error *error) {
    CLEANUP(vm_free_at) Vm *vm = vm_new(vmm, spec);
    TRY(give_files(spec, error));
    TRY(explained(vm, vmm->driver->spawn(vm, spec, error), error));
    *ret = TAKE(vm);
    return 0;
}

int vm_adopt(const Vmm *vmm, const VmSpec *spec, Vm **ret, bool *ret_is_paused, Error *error) {
    CLEANUP(vm_free_at) Vm *vm = vm_new(vmm, spec);
    AUTO_FREE char *trace = trace_path(vm->folder);
    AUTO_CLOSE int console = -1;
    TRY(jail_adopt(trace, spec->cgroup, &vm->jail, error));
    TRY(console = open_console(vm, O_RDONLY, error));
    vm->console = console_new(take_fd(&console), vm->jail);
    TRY(explained(vm, vmm->driver->adopt(vm, spec, ret_is_paused, error), error));
    *ret = TAKE(vm);
    return 0;
}

void vm_abandon(Vm *vm) {
    console_free(TAKE(vm->console));
    jail_abandon(TAKE(vm->jail));
    vm_free(vm);
}

void vm_end_stray(const char *folder, const char *cgroup) {
    AUTO_FREE char *trace = trace_path(folder);
    Jail *jail;
    if (jail_adopt(trace, cgroup, &jail, NULL) == 0)
        jail_free(jail);
    jail_remove_cgroup(cgroup);
    spares_take_back(folder);
}

int vm_boot(Vm *vm, Error *error) {
    return explained(vm, vm->vmm->driver->boot(vm, error), error);
}

int vm_load(Vm *vm, Error *error) {
    return explained(vm, vm->vmm->driver->load(vm, error), error);
}

int vm_resume(Vm *vm, Error *error) {
    return explained(vm, vm->vmm->driver->resume(vm, error), error);
}

int vm_pause(Vm *vm, Error *error) {
    return explained(vm, vm->vmm->driver->pause(vm, error), error);
}

int vm_connect(Vm *vm, Deadline deadline, Error *error) {
    vm->is_cut_off = false;
    return explained(vm, vm->vmm->driver->connect(vm, deadline, error), error);
}

int vm_save(Vm *vm, int state_fd, Delta *changes, Error *error) {
    return explained(vm, vm->vmm->driver->save(vm, state_fd, changes, error), error);
}

int vm_limit_disks(Vm *vm, const VmRates *rates, Error *error) {
    return explained(vm, vm->vmm->driver->limit_disks(vm, rates, error), error);
}

int vm_reopen_spare(Vm *vm, int index, bool has_volume, Error *error) {
    return explained(vm, vm->vmm->driver->reopen_spare(vm, index, has_volume, error), error);
}

void vm_free(Vm *vm) {
    if (!vm)
        return;
    console_free(vm->console);
    if (vm->jail) {
        jail_free(TAKE(vm->jail));
        spares_take_back(vm->folder);
    }
    vm->vmm->driver->release(vm);
    free(vm->folder);
    free(vm);
}
