/* QEMU's microvm machine, with KVM or emulated.
 *
 * Guest memory is a file: shared while a template boots, and private and read-only on disk for its
 * clones. So a snapshot needs only the devices' state, which a command named after Xen saves on any
 * accelerator, and which loads as an incoming migration that happens to have no memory in it. */
#include "base/socket.h"
#include "vmm/qemu/drives.h"
#include "vmm/qemu/installation.h"
#include "vmm/qemu/private_pages.h"
#include "vmm/qemu/qmp.h"

#include <stdarg.h>
#include <stdlib.h>

#define MONITOR_FD 3
#define AGENT_FD 4
#define STATE_FD_SET 1
/* Told that byte-wise string instructions are fast, the kernel and the C library copy with them,
 * and QEMU emulates those a byte at a time. Five-level paging makes every TLB miss dearer. */
#define EMULATED_CPU "max,-svm,-la57,-erms,-fsrm,-fsrs,-fzrm,-fsrc"

typedef struct Qemu {
    Qmp *monitor;
    char *agent_path;
    int agent; /* connected before the guest runs, so that it sees no disconnection */
    bool may_be_limited;
    bool may_hold_state_file;
} Qemu;

PRINTF(3) static void add(json_t *arguments, const char *option, const char *format, ...) {
    json_array_append_new(arguments, json_string(option));
    va_list values;
    va_start(values, format);
    json_array_append_new(arguments, json_vsprintf(format, values));
    va_end(values);
}

static void add_machine(json_t *arguments, const Vm *vm, const VmSpec *spec) {
    bool kvm = vmm_uses_kvm(vm->vmm);
    /* The guest never uses the PIT, and an emulated one wakes QEMU 36 times a second. */
    add(arguments, "-M",
        "microvm,memory-backend=ram,pit=%s,rtc=on,pcie=off,usb=off,dump-guest-core=off,"
        "mem-merge=off,suppress-vmdesc=on",
        kvm ? "on" : "off");
    add(arguments, "-accel", "%s", kvm ? "kvm" : "tcg,tb-size=64");
    add(arguments, "-cpu", "%s", kvm ? "host,-vmx,-svm" : EMULATED_CPU);
    add(arguments, "-smp", "%d", spec->shape.vcpu);
    add(arguments, "-m", "%d", spec->shape.memory_mib);
    add(arguments, "-object", "memory-backend-file,id=ram,size=%dM,mem-path=" VM_MEMORY_PATH ",%s",
        spec->shape.memory_mib, spec->kernel ? "share=on" : "share=off,readonly=on,rom=off");
    /* The default firmware can load the initramfs over its own ACPI tables. */
    add(arguments, "-L", QEMU_FIRMWARE_PATH);
    add(arguments, "-bios", "qboot.rom");
    add(arguments, "-global", "migration.send-configuration=off");
    add(arguments, "-sandbox",
        "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    if (spec->kernel) {
        AUTO_FREE char *common = vm_kernel_arguments(vm, "serial");
        add(arguments, "-kernel", VM_KERNEL_PATH);
        add(arguments, "-initrd", VM_INITRAMFS_PATH);
        add(arguments, "-append", "%s reboot=t", common);
    } else {
        add(arguments, "-incoming", "defer");
    }
}

static void add_devices(json_t *arguments, const Vm *vm, const VmSpec *spec) {
    add(arguments, "-global", "virtio-mmio.force-legacy=off");
    /* An emulated CPU does a device's work itself for less than it costs to wake another thread. */
    if (!vmm_uses_kvm(vm->vmm))
        add(arguments, "-global", "virtio-mmio.ioeventfd=off");
    add(arguments, "-display", "none");
    add(arguments, "-chardev", "stdio,id=console,signal=off");
    add(arguments, "-serial", "chardev:console");
    add(arguments, "-chardev", "socket,id=monitor,fd=%d,server=on,wait=off", MONITOR_FD);
    add(arguments, "-qmp", "chardev:monitor");
    drives_add_arguments(arguments);
    add(arguments, "-chardev", "socket,id=agent,fd=%d,server=on,wait=off", AGENT_FD);
    add(arguments, "-device", "virtio-serial-device,max_ports=2");
    add(arguments, "-device", "virtserialport,chardev=agent,nr=1");
    if (spec->network_fd >= 0) {
        add(arguments, "-netdev", "tap,id=net,ifname=" GUEST_TAP_NAME ",script=no,downscript=no");
        add(arguments, "-device", "virtio-net-device,netdev=net,mac=" GUEST_MAC);
    }
}

static Qemu *begin(Vm *vm, char **ret_monitor_path) {
    Qemu *qemu = vm->private = NEW(Qemu);
    *qemu = (Qemu){.agent = -1, .agent_path = xasprintf("%s/agent.sock", vm->folder)};
    *ret_monitor_path = xasprintf("%s/monitor.sock", vm->folder);
    return qemu;
}

static int spawn(Vm *vm, const VmSpec *spec, Error *error) {
    AUTO_FREE char *monitor_path = NULL;
    Qemu *qemu = begin(vm, &monitor_path);
    AUTO_CLOSE int monitor_listener = unix_listen(monitor_path, error);
    TRY(monitor_listener);
    AUTO_CLOSE int agent_listener = unix_listen(qemu->agent_path, error);
    TRY(agent_listener);
    AUTO_CLOSE int monitor = unix_connect(monitor_path, error);
    TRY(monitor);
    TRY(qemu->agent = unix_connect(qemu->agent_path, error));

    json_auto_t *arguments = json_pack("[sssss]", vm->vmm->program, "-S", "-nodefaults",
                                       "-no-user-config", "-no-reboot");
    add_machine(arguments, vm, spec);
    add_devices(arguments, vm, spec);
    AUTO_FREE const char **argv = json_strings(arguments);
    const int fds[] = {[MONITOR_FD - 3] = monitor_listener, [AGENT_FD - 3] = agent_listener};
    TRY(vm_start_process(vm, spec, &(JailSpec){.argv = argv, .fds = fds, .fd_count = COUNT(fds)},
                         error));
    /* With QEMU as their only holder, its death resets our connections. */
    close_at(&monitor_listener);
    close_at(&agent_listener);
    return qmp_open(take_fd(&monitor), &qemu->monitor, error);
}

static int execute(Vm *vm, const char *command, json_t *arguments, int passed_fd, Error *error) {
    return qmp_execute(((Qemu *)vm->private)->monitor, command, arguments, passed_fd, error);
}

static void forget_state_file(Vm *vm) {
    execute(vm, "remove-fd", json_pack("{si}", "fdset-id", STATE_FD_SET), -1, NULL);
}

static int adopt(Vm *vm, UNUSED const VmSpec *spec, bool *ret_is_paused, Error *error) {
    AUTO_FREE char *monitor_path = NULL;
    Qemu *qemu = begin(vm, &monitor_path);
    qemu->may_be_limited = true;
    int monitor = unix_connect(monitor_path, error);
    TRY(monitor);
    TRY(qmp_open(monitor, &qemu->monitor, error));
    forget_state_file(vm); /* of a save that was cut short */
    json_auto_t *status = NULL;
    TRY(qmp_query(qemu->monitor, "query-status", &status, error));
    *ret_is_paused = !json_get_bool(status, "running");
    return 0;
}

static int resume(Vm *vm, Error *error) {
    Qemu *qemu = vm->private;
    TRY(execute(vm, "cont", NULL, -1, error));
    /* Before 9.1, QEMU closes a removed descriptor only if it is told while the guest runs. */
    if (qemu->may_hold_state_file)
        forget_state_file(vm);
    qemu->may_hold_state_file = false;
    return 0;
}

static int pause_guest(Vm *vm, Error *error) {
    return execute(vm, "stop", NULL, -1, error);
}

static int load(Vm *vm, Error *error) {
    TRY(execute(vm, "migrate-set-capabilities",
                json_pack("{s[{ss sb}]}", "capabilities", "capability", "events", "state", true),
                -1, error));
    TRY(execute(vm, "migrate-incoming", json_pack("{ss}", "uri", "file:" VM_STATE_PATH), -1,
                error));
    return qmp_await_migration(((Qemu *)vm->private)->monitor, error);
}

static int connect_agent(Vm *vm, UNUSED Deadline deadline, Error *error) {
    Qemu *qemu = vm->private;
    return qemu->agent >= 0 ? take_fd(&qemu->agent) : unix_connect(qemu->agent_path, error);
}

static int save(Vm *vm, int state_fd, Delta *changes, Error *error) {
    AUTO_FREE char *path = xasprintf("/dev/fdset/%d", STATE_FD_SET);
    ((Qemu *)vm->private)->may_hold_state_file = true;
    TRY(execute(vm, "add-fd", json_pack("{si}", "fdset-id", STATE_FD_SET), state_fd, error));
    int result = execute(vm, "xen-save-devices-state",
                         json_pack("{ss sb}", "filename", path, "live", false), -1, error);
    forget_state_file(vm);
    if (result < 0 || !changes)
        return result;
    return private_pages_save(jail_pid(vm->jail), VM_MEMORY_PATH,
                              (uint64_t)vm->shape.memory_mib << 20, changes, error);
}

static int reopen_spare(Vm *vm, int index, bool has_volume, Error *error) {
    return drives_reopen_spare(((Qemu *)vm->private)->monitor, index, has_volume, error);
}

/* A snapshot holds no limits, so a new process has none to lift. */
static int limit_disks(Vm *vm, const VmRates *rates, Error *error) {
    Qemu *qemu = vm->private;
    qemu->may_be_limited |= rates->disk_bytes > 0 || rates->disk_operations > 0;
    return qemu->may_be_limited ? drives_limit(qemu->monitor, rates, error) : 0;
}

static void release(Vm *vm) {
    Qemu *qemu = vm->private;
    if (!qemu)
        return;
    qmp_free(qemu->monitor);
    close_at(&qemu->agent);
    free(qemu->agent_path);
    free(qemu);
}

const VmmDriver qemu_driver = {
    .name = "qemu",
    .probe = qemu_probe,
    .spawn = spawn,
    .adopt = adopt,
    .boot = resume,
    .load = load,
    .resume = resume,
    .pause = pause_guest,
    .connect = connect_agent,
    .save = save,
    .reopen_spare = reopen_spare,
    .limit_disks = limit_disks,
    .release = release,
};
