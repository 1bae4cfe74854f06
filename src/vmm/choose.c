/* Picks the driver and the accelerator for this host. */
#include "vmm/vmm.h"

#include "base/setting.h"
#include "base/text.h"

#include <cpuid.h>
#include <stdio.h>
#include <strings.h>

int kvm_check(Error *error) {
    unsigned a, b, intel = 0, amd = 0, d;
    __get_cpuid(1, &a, &b, &intel, &d);
    __get_cpuid(0x80000001, &a, &b, &amd, &d);
    const unsigned vmx = 1U << 5, svm = 1U << 2;
    /* The device alone proves nothing: on some cloud hosts it opens and cannot run a stock kernel.
     */
    if (!(intel & vmx) && !(amd & svm))
        return error_set(error, ENODEV, "the CPU shows neither vmx nor svm");
    return jail_check_device("/dev/kvm", error);
}

static bool is(const char *value, const char *word) {
    return strcasecmp(value, word) == 0;
}

static int choose_accelerator(Vmm *vmm, bool needs_kvm, Error *error) {
    const char *wanted = setting_text("AIRLOCK_ACCELERATOR", "auto");
    if (!is(wanted, "auto") && !is(wanted, "kvm") && !is(wanted, "emulation"))
        return error_set(error, EINVAL,
                         "the accelerator must be auto, kvm or emulation, not \"%s\"", wanted);
    Error why_not;
    int result = is(wanted, "emulation") ? error_set(&why_not, EINVAL, "emulation was asked for")
                                         : kvm_check(&why_not);
    if (result < 0 && (needs_kvm || is(wanted, "kvm")))
        return error_set(error, ENODEV, "%s, but %s",
                         needs_kvm ? "Firecracker needs KVM" : "KVM is required", why_not.message);
    vmm->accelerator = result == 0 ? "kvm" : "emulation";
    TEXT_COPY(vmm->why, result == 0 ? "KVM is usable" : why_not.message);
    return 0;
}

static int read_rates(VmRates *rates, Error *error) {
    TRY(setting_integer("AIRLOCK_DISK_BYTES_PER_SECOND", 0, INT64_C(1) << 40, &rates->disk_bytes,
                        error));
    TRY(setting_integer("AIRLOCK_DISK_OPERATIONS_PER_SECOND", 0, INT32_MAX, &rates->disk_operations,
                        error));
    return setting_integer("AIRLOCK_NETWORK_BYTES_PER_SECOND", 0, INT64_C(1) << 40,
                           &rates->network_bytes, error);
}

static int probe(const VmmDriver *driver, Vmm *vmm, Error *error) {
    vmm->driver = driver;
    int result = driver->probe(vmm, error);
    if (result < 0)
        vmm_done(vmm);
    return result;
}

int vmm_choose(Vmm *ret, Error *error) {
    const char *wanted = setting_text("AIRLOCK_DRIVER", "auto");
    if (!is(wanted, "auto") && !is(wanted, "qemu") && !is(wanted, "firecracker"))
        return error_set(error, EINVAL, "the driver must be auto, qemu or firecracker, not \"%s\"",
                         wanted);
    /* Naming the binary asks for it as much as naming the driver does. */
    bool firecracker = is(wanted, "firecracker") ||
                       (is(wanted, "auto") && setting_text("AIRLOCK_FIRECRACKER", NULL));
    *ret = (Vmm){0};
    TRY(read_rates(&ret->rates, error));
    TRY(choose_accelerator(ret, firecracker, error));
    if (firecracker)
        return probe(&firecracker_driver, ret, error);
    if (is(wanted, "auto") && vmm_uses_kvm(ret)) {
        Error why_not;
        if (probe(&firecracker_driver, ret, &why_not) == 0)
            return 0;
        snprintf(ret->why, sizeof ret->why, "KVM is usable, but %s", why_not.message);
    }
    return probe(&qemu_driver, ret, error);
}

void vmm_done(Vmm *vmm) {
    jail_mounts_free(TAKE(vmm->mounts), vmm->mount_count);
    vmm->mount_count = 0;
}
