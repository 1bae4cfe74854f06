/* The driver interface. All calls are made from a task, and wait with a deadline of their own.
 *
 * A guest's life is spawn, then boot or load, then resume and connect. Saving needs it paused.
 * A saved guest is a folder: "state" is the VMM's own format, "memory" is flat, "disk" is the
 * scratch disk. The driver deals with the first two. */
#pragma once

#include "base/json.h"
#include "image/shape.h"
#include "jail/jail.h"
#include "wire/guest.h"

typedef struct Vm Vm;
typedef struct Delta Delta;

typedef struct VmSpec {
    Shape shape;
    const char *folder; /* the VM's own, for sockets and the like; the caller removes it */
    const char *drives[GUEST_DRIVE_COUNT]; /* only the scratch disk is writable */
    /* To boot: the guest runs in `memory`, a file of holes that vm_spawn creates. */
    const char *kernel;
    const char *initramfs;
    /* To restore (kernel is NULL): `memory` is mapped privately, and both are read-only. */
    const char *memory;
    const char *state;
    int network_fd; /* a namespace that holds GUEST_TAP_NAME, or JAIL_NETWORK_EMPTY for no device */
    uid_t uid;
    const char *cgroup;
    bool outlives; /* this process, for vm_adopt */
} VmSpec;

/* Part of what a snapshot must match. Raise it when a driver's devices or settings change, and know
 * that sandboxes suspended under the old one then no longer wake with their memory. */
#define VM_MACHINE_VERSION 2

/* Limits on each guest, per second. 0: none. */
typedef struct VmRates {
    int64_t disk_bytes, disk_operations, network_bytes;
} VmRates;

/* What probing found on this host. */
typedef struct Vmm {
    const struct VmmDriver *driver;
    char program[256];
    char version[96];
    const char *accelerator; /* "kvm" or "emulation" */
    char why[256];           /* why this one was chosen, for people */
    JailMount *mounts;       /* the program and all it loads */
    size_t mount_count;
    VmRates rates;
} Vmm;

typedef struct VmmDriver {
    const char *name;
    /* Fills in program, version and mounts, or says what is missing and how to mend that. */
    int (*probe)(Vmm *vmm, Error *error);
    /* Starts the process with vm_start_process, and returns once it takes commands. */
    int (*spawn)(Vm *vm, const VmSpec *spec, Error *error);
    /* Connects to the process of an earlier spawn, which is in vm->jail. */
    int (*adopt)(Vm *vm, const VmSpec *spec, bool *ret_is_paused, Error *error);
    /* Leave the guest running and paused, respectively. */
    int (*boot)(Vm *vm, Error *error);
    int (*load)(Vm *vm, Error *error);
    int (*resume)(Vm *vm, Error *error);
    int (*pause)(Vm *vm, Error *error);
    /* A new non-blocking connection to the agent, which may still be starting. */
    int (*connect)(Vm *vm, Deadline deadline, Error *error);
    /* Writes the device state to `state_fd`. A booted guest (`changes` is NULL) leaves its memory
     * in its memory file; a restored one adds to `changes` each page that differs from it. */
    int (*save)(Vm *vm, int state_fd, Delta *changes, Error *error);
    /* Opens the file that is now at vm_spare_path(index): a volume, or else an empty one. */
    int (*reopen_spare)(Vm *vm, int index, bool has_volume, Error *error);
    /* Replaces the limits on its drives. */
    int (*limit_disks)(Vm *vm, const VmRates *rates, Error *error);
    /* Frees vm->private, which may be NULL or half built. The process is gone or abandoned. */
    void (*release)(Vm *vm);
} VmmDriver;

struct Vm {
    const Vmm *vmm;
    void *private;
    Jail *jail;
    struct Console *console;
    Shape shape;
    char *folder;
    uid_t uid;
    bool is_cut_off;     /* a save has ended the last connection to the agent */
    int64_t executed_ns; /* when the jail was complete and the VMM's own start began */
};

extern const VmmDriver qemu_driver, firecracker_driver;

/* Chooses by AIRLOCK_DRIVER (auto, qemu, firecracker) and AIRLOCK_ACCELERATOR (auto, kvm,
 * emulation). What is asked for by name is never replaced by something else. */
int vmm_choose(Vmm *ret, Error *error);
void vmm_done(Vmm *vmm);
bool vmm_uses_kvm(const Vmm *vmm);
/* 0 if KVM can run our guests, else why not. */
int kvm_check(Error *error);

/* How many processors a VMM may keep busy. */
int vm_cpus(const Shape *shape);
int vm_spawn(const Vmm *vmm, const VmSpec *spec, Vm **ret, Error *error);
/* Takes over a VMM that outlived its parent. Of `spec` it reads the shape, folder, uid and cgroup,
 * and `memory`, which is set only for a guest that was booted. Fails as jail_adopt does if the VMM
 * has gone; on any other failure the VMM is killed. */
int vm_adopt(const Vmm *vmm, const VmSpec *spec, Vm **ret, bool *ret_is_paused, Error *error);
/* Frees it, and leaves the VMM running. */
void vm_abandon(Vm *vm);
/* Ends a VMM that an earlier process left in `folder`, if there is one. */
void vm_end_stray(const char *folder, const char *cgroup);
#define VM_TRACE_NAME "process.json" /* in the VM's folder: see JailSpec.trace */
/* These call the driver, and put how the VMM ended into the error if it has. */
int vm_boot(Vm *vm, Error *error);
int vm_load(Vm *vm, Error *error);
int vm_resume(Vm *vm, Error *error);
int vm_pause(Vm *vm, Error *error);
int vm_connect(Vm *vm, Deadline deadline, Error *error);
int vm_save(Vm *vm, int state_fd, Delta *changes, Error *error);
int vm_limit_disks(Vm *vm, const VmRates *rates, Error *error);
int vm_reopen_spare(Vm *vm, int index, bool has_volume, Error *error);
/* 0 once the process has ended, with why in `cause`: its reason is "guest_panic", "guest_shutdown"
 * or "vmm_exit". Otherwise -ETIMEDOUT or -ECANCELED. */
int vm_wait(Vm *vm, Deadline deadline, Error *cause);
void vm_free(Vm *vm);
DEFINE_CLEANUP(Vm, vm_free)

/* For drivers. The jail gets the program's files, the VM's files at the paths below, /dev/kvm and
 * /dev/net/tun as needed, the limits for its shape, and whatever `extra` has in argv, fds and
 * mounts. Standard output and error become the console. */
int vm_start_process(Vm *vm, const VmSpec *spec, const JailSpec *extra, Error *error);
#define VM_KERNEL_PATH "/vm/kernel"
#define VM_INITRAMFS_PATH "/vm/initramfs"
#define VM_MEMORY_PATH "/vm/memory"
#define VM_STATE_PATH "/vm/state"
extern const char *const vm_drive_paths[GUEST_DRIVE_COUNT];
/* The kernel command line, for the caller to free. `channel` is "serial" or "vsock". */
char *vm_kernel_arguments(const Vm *vm, const char *channel);
