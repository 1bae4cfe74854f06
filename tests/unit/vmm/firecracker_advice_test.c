#include "tests/unit/support/test.h"

#include "base/file.h"
#include "base/text.h"
#include "vmm/firecracker_advice.h"

#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRAM "/opt/bin/firecracker"
#define CPU "/sys/devices/system/cpu"
#define KVM "/sys/module/kvm/parameters"
#define SWAP_HEADING "Filename\t\tType\t\tSize\t\tUsed\t\tPriority\n"

static const char *host_file(const char *name) {
    AUTO_FREE char *path = xasprintf("host%s", name);
    return test_path(path);
}

static void put(const char *name, const char *text) {
    Error error;
    AUTO_FREE char *copy = xstrdup(host_file(name));
    assert_ok(folder_make(dirname(copy), 0755, &error));
    assert_ok(file_write(host_file(name), text, &error));
}

static int make_good_host(UNUSED void **state) {
    tree_remove(host_file(""), NULL);
    put(PROGRAM, "");
    put("/proc/swaps", SWAP_HEADING);
    put("/proc/cmdline", "root=/dev/sda1 console=ttyS0 quiet\n");
    put("/proc/sys/kernel/osrelease", "6.12.9-amd64\n");
    put(CPU "/smt/active", "0\n");
    put(CPU "/vulnerabilities/meltdown", "Not affected\n");
    put(CPU "/vulnerabilities/mds", "Mitigation: Clear CPU buffers; SMT vulnerable\n");
    put("/sys/kernel/mm/ksm/run", "0\n");
    put("/sys/fs/cgroup/cgroup.controllers", "cpu memory\n");
    put(KVM "/min_timer_period_us", "200\n");
    return 0;
}

/* With a NULL topic, asserts that all advice is followed. */
static void assert_only_complaint(const char *topic, const char *finding) {
    HostAdvice advice[FIRECRACKER_ADVICE_COUNT];
    firecracker_advise(host_file(""), PROGRAM, advice);
    int complaints = 0;
    for (size_t index = 0; index < COUNT(advice); index++) {
        if (advice[index].is_followed)
            continue;
        complaints++;
        assert_string_equal(advice[index].topic, topic ? topic : "");
        assert_contains(advice[index].finding, finding);
    }
    assert_int_equal(complaints, topic != NULL);
}

static void each_departure_from_the_guide_is_found(UNUSED void **state) {
    const struct {
        const char *file, *text, *topic, *finding;
    } cases[] = {
        {"/proc/swaps", SWAP_HEADING "/swapfile file 1024 0 -2\n", "swap", "on"},
        {CPU "/smt/active", "1\n", "SMT", "share a core"},
        {"/sys/kernel/mm/ksm/run", "1\n", "page merging", "on"},
        {CPU "/vulnerabilities/spectre_v2", "Mitigation: Retpolines; BHI: Vulnerable\n",
         "CPU vulnerabilities", "mitigated: spectre_v2"},
        {"/proc/sys/kernel/osrelease", "6.1.0-30-amd64\n", "VM creation", "Linux 6.1"},
        {KVM "/min_timer_period_us", "10\n", "guest timers", "in 10 microseconds"},
        {"/proc/cmdline", "console=ttyS0,115200\n", "host console", "serial port"},
    };
    for (size_t index = 0; index < COUNT(cases); index++) {
        make_good_host(NULL);
        assert_only_complaint(NULL, NULL);
        put(cases[index].file, cases[index].text);
        assert_only_complaint(cases[index].topic, cases[index].finding);
    }
}

static void either_remedy_for_linux_6_1_is_accepted(UNUSED void **state) {
    put("/proc/sys/kernel/osrelease", "6.1.0-30-amd64\n");
    put(KVM "/nx_huge_pages", "never\n");
    assert_only_complaint(NULL, NULL);
    put(KVM "/nx_huge_pages", "Y\n");
    put("/proc/self/mounts", "cgroup2 /sys/fs/cgroup cgroup2 rw,favordynmods 0 0\n");
    assert_only_complaint(NULL, NULL);
}

static void what_the_kernel_lacks_is_not_passed(UNUSED void **state) {
    unlink(host_file("/sys/fs/cgroup/cgroup.controllers"));
    assert_only_complaint("cgroup hierarchy", "not version 2");
    make_good_host(NULL);
    tree_remove(host_file(CPU "/vulnerabilities"), NULL);
    assert_only_complaint("CPU vulnerabilities", "does not report");
}

static void a_folder_that_others_can_write_is_named(UNUSED void **state) {
    assert_int_equal(chmod(host_file("/opt"), 0777), 0);
    assert_only_complaint("program file", "other users can change /opt");
    assert_int_equal(chmod(host_file("/opt"), 01777), 0);
    assert_only_complaint(NULL, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_departure_from_the_guide_is_found),
        cmocka_unit_test_setup(either_remedy_for_linux_6_1_is_accepted, make_good_host),
        cmocka_unit_test_setup(what_the_kernel_lacks_is_not_passed, make_good_host),
        cmocka_unit_test_setup(a_folder_that_others_can_write_is_named, make_good_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
