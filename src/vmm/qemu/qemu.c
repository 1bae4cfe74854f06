/* QEMU's microvm machine, with KVM or emulated.
 *
 * Guest memory is a file: shared while a template boots, and private and read-only on disk for its
 * clones. So a snapshot needs only the devices' state, which a command named after Xen saves on any
 * accelerator, and which loads as an incoming migration that happens to have no memory in it. */
#include "base/socket.h"
#include "base/text.h"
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
} Qemu;

PRINTF(3) static void add(json_t *arguments, const char *option, const char *format, ...) {
    json_array_append_new(arguments, json_string(option));
    va_list values;
    va_start(values, format);
    json_array_append_new(arguments, json_vsprintf(format, values));
    va_end(values);
}

static void add_machine(json_t *arguments, const Vm *vm, const VmSpec *spec) {
    bool kvm = text_equal(vm->vmm->accelerator, "kvm");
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
    const VmRates *rates = &vm->vmm->rates;
    add(arguments, "-global", "virtio-mmio.force-legacy=off");
    add(arguments, "-display", "none");
    add(arguments, "-chardev", "stdio,id=console,signal=off");
    add(arguments, "-serial", "chardev:console");
    add(arguments, "-chardev", "socket,id=monitor,fd=%d,server=on,wait=off", MONITOR_FD);
    add(arguments, "-mon", "monitor,mode=control");
    for (int i = 0; i < GUEST_DRIVE_COUNT; i++) {
        /* A scratch disk does not outlive its host, so flushing it would only cost time. */
        add(arguments, "-drive",
            "if=none,id=drive%d,format=raw,file=%s,file.locking=off,aio=threads,bps=%lld,iops=%lld,%s",
            i, vm_drive_paths[i], (long long)rates->disk_bytes, (long long)rates->disk_operations,
            i == GUEST_DRIVE_SCRATCH ? "cache=unsafe,discard=unmap,werror=report" : "readonly=on");
        add(arguments, "-device", "virtio-blk-device,drive=drive%d,num-queues=1", i);
    }
    add(arguments, "-chardev", "socket,id=agent,fd=%d,server=on,wait=off", AGENT_FD);
    add(arguments, "-device", "virtio-serial-device,max_ports=2");
    add(arguments, "-device", "virtserialport,chardev=agent,nr=1");
    if (spec->network_fd >= 0) {
        add(arguments, "-netdev", "tap,id=net,ifname=" GUEST_TAP_NAME ",script=no,downscript=no");
        add(arguments, "-device", "virtio-net-device,netdev=net,mac=" GUEST_MAC);
    }
}

static int spawn(Vm *vm, const VmSpec *spec, Error *error) {
    Qemu *qemu = vm->private = NEW(Qemu);
    *qemu = (Qemu){.agent = -1, .agent_path = xasprintf("%s/agent.sock", spec->folder)};
    AUTO_FREE char *monitor_path = xasprintf("%s/monitor.sock", spec->folder);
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

static int resume(Vm *vm, Error *error) {
    return execute(vm, "cont", NULL, -1, error);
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
    TRY(execute(vm, "add-fd", json_pack("{si}", "fdset-id", STATE_FD_SET), state_fd, error));
    int result = execute(vm, "xen-save-devices-state",
                         json_pack("{ss sb}", "filename", path, "live", false), -1, error);
    execute(vm, "remove-fd", json_pack("{si}", "fdset-id", STATE_FD_SET), -1, NULL);
    if (result < 0 || !changes)
        return result;
    return private_pages_save(jail_pid(vm->jail), VM_MEMORY_PATH,
                              (uint64_t)vm->shape.memory_mib << 20, changes, error);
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
    .boot = resume,
    .load = load,
    .resume = resume,
    .pause = pause_guest,
    .connect = connect_agent,
    .save = save,
    .release = release,
};
