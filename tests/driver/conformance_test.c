/* What every driver must do, on real guests. AIRLOCK_DRIVER and AIRLOCK_ACCELERATOR choose which.
 */
#include "tests/driver/guests.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/server/internal.h"
#include "node/errand.h"
#include "node/storage.h"
#include "snapshot/snapshot.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static Error error;

static struct stat examine(const char *folder, const char *name) {
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status;
}

TASK_TEST(a_template_boots_once_and_its_snapshot_is_reused) {
    const Template *template = template_default();
    assert_ok(host_open(test_path("node"), &host, &error));
    assert_ok(storage_start(test_path("node"), &error));
    print_message("driver: %s %s with %s\n", host.vmm.driver->name, host.vmm.version,
                  host.vmm.accelerator);
    assert_ok(base_open(&host, template, &template->shape, &base, &error));
    struct stat first = examine(base->origin.snapshot, "manifest.json");
    base_free(base);
    assert_ok(base_open(&host, template, &template->shape, &base, &error));
    struct stat second = examine(base->origin.snapshot, "manifest.json");
    assert_memory_equal(&first.st_mtim, &second.st_mtim, sizeof first.st_mtim);
    assert_int_equal(examine(base->origin.snapshot, "memory").st_mode & 0222, 0);
}

TASK_TEST(clones_share_nothing_that_they_write) {
    AUTO_SLOT Slot *one = restore(NULL, "sbx_-aaaa");
    AUTO_SLOT Slot *two = restore(NULL, "sbx_-bbbb");
    AUTO_FREE char *random_one = output_of(one, "od -An -N16 -tx8 /dev/urandom");
    AUTO_FREE char *random_two = output_of(two, "od -An -N16 -tx8 /dev/urandom");
    assert_int_equal(strlen(random_one), 33);
    assert_string_not_equal(random_one, random_two);
    run(one, "echo secret > /root/mine && sync && test $(cat /etc/hostname) = sbx-aaaa");
    run(two, "test ! -e /root/mine && test $(uname -n) = sbx-bbbb && test -e /sys/class/net/eth0");
    int64_t before = clock_unix_ms() / 1000;
    AUTO_FREE char *seconds = output_of(two, "date +%s");
    assert_in_range(strtoll(seconds, NULL, 10), before - 2, clock_unix_ms() / 1000 + 1);
}

TASK_TEST(a_clone_is_saved_as_a_difference_and_restored_again) {
    /* A count in a process's memory, which answers through a pair of pipes. */
    static const char ask[] = "echo > /run/ask; cat /run/answer";
    AUTO_SLOT Slot *clone = restore(NULL, NULL);
    run(clone, "mkfifo /run/ask /run/answer; n=40\n"
               "while read x < /run/ask; do n=$((n + 1)); echo $n > /run/answer; done &\n"
               "head -c 4M /dev/urandom | tee /root/data | md5sum > /dev/shm/sum; sync");
    AUTO_FREE char *first = output_of(clone, ask);
    assert_string_equal(first, "41");
    const char *child = save(clone, base->origin.snapshot, "child");
    off_t pages = examine(child, "memory.delta").st_size;
    print_message("the difference: %ld KiB of memory\n", pages / 1024);
    assert_in_range(pages, 4 * MIB, 48 * MIB);

    go_on(clone);
    AUTO_FREE char *went_on = output_of(clone, ask);
    assert_string_equal(went_on, "42");
    slot_free(TAKE(clone));

    clone = restore(child, NULL);
    AUTO_FREE char *restored = output_of(clone, ask);
    assert_string_equal(restored, "42");
    const char *grandchild = save(clone, child, "grandchild");
    slot_free(TAKE(clone));

    clone = restore(grandchild, NULL);
    AUTO_FREE char *restored_again = output_of(clone, ask);
    assert_string_equal(restored_again, "43");
    run(clone, "echo 1 > /proc/sys/vm/drop_caches; md5sum < /root/data | cmp - /dev/shm/sum");
}

/* Until the guest's reply, or the deadline. */
static size_t count_received(Stream *stream, Deadline deadline) {
    size_t total = 0;
    for (Received item; stream_receive(stream, deadline, &item, &error) > 0 && !item.message;)
        total += item.length;
    return total;
}

TASK_TEST(a_clone_is_saved_while_its_channel_is_full) {
    const size_t size = 64 * STREAM_CHUNK;
    AUTO_SLOT Slot *clone = restore(NULL, NULL);
    json_auto_t *request = json_pack("{ss sI}", "op", "channel.test", "bytes", (json_int_t)size);
    AUTO_STREAM Stream *stream = NULL;
    assert_ok(mux_open(clone->agent, request, &stream, &error));
    stream_finish(stream);
    task_sleep(1);
    usleep(1000000); /* the loop reads nothing, so the guest's writes pile up */
    size_t early = count_received(stream, deadline_in(0));
    assert_ok(slot_pause(clone, false, &error));
    assert_int_equal(count_received(stream, deadline_in(100)), 0);
    AUTO_SLOT Slot *child = restore(save(clone, NULL, "sending"), NULL);
    run(child, "true");

    go_on(clone);
    if (host.vmm.driver == &qemu_driver) /* on Firecracker, a save ends the connection */
        assert_int_equal(early + count_received(stream, deadline_in(60000)), size);
    run(clone, "true");
}

TASK_TEST(a_snapshot_from_another_platform_is_refused_and_kept) {
    json_auto_t *other = json_deep_copy(host.platform);
    json_object_set_new(other, "vmm_version", json_string("0.1"));
    json_auto_t *manifest = NULL;
    assert_int_equal(snapshot_open(base->origin.snapshot, other, &manifest, &error),
                     -ENOTRECOVERABLE);
    assert_contains(error.message, "needs the vmm_version");
    assert_ok(snapshot_open(base->origin.snapshot, host.platform, &manifest, &error));
}

static void assert_ends(const char *script, const char *reason, const char *words) {
    AUTO_SLOT Slot *slot = restore(NULL, NULL);
    AUTO_FREE char *folder = xstrdup(slot->folder);
    pid_t pid = jail_pid(slot->vm->jail);
    if (!script)
        kill(pid, SIGKILL);
    assert_int_equal(errand_run(slot, "root", script ? script : "true", NULL, &error), -EHOSTDOWN);
    assert_string_equal(error.reason, reason);
    assert_contains(error.message, words);
    slot_free(TAKE(slot));
    assert_false(file_exists(folder));
    assert_int_equal(kill(pid, 0), -1);
}

TASK_TEST(each_way_of_ending_is_told_apart) {
    assert_ends("echo c > /proc/sysrq-trigger", "guest_panic", "sysrq triggered crash");
    assert_ends("echo o > /proc/sysrq-trigger; sleep 600", "guest_shutdown", "shut down");
    assert_ends("echo b > /proc/sysrq-trigger", "guest_shutdown", "rebooted");
    assert_ends(NULL, "vmm_exit", "killed by signal 9");
}

TASK_TEST(a_damaged_state_is_an_error) {
    AUTO_SLOT Slot *slot = restore(NULL, NULL);
    Origin origin = base->origin;
    origin.snapshot = save(slot, origin.snapshot, "damaged");
    assert_int_equal(truncate(test_path("damaged/state"), 100), 0);
    AUTO_SLOT Slot *never = NULL;
    assert_true(slot_prepare(&host, &origin, &never, &error) < 0);
    assert_null(never);
}

static void close_host(UNUSED void *unused) {
    base_free(base);
    storage_stop();
    host_close(&host);
}

int main(int argc, char **argv) {
    if (argc > 3) /* a jail starts by executing this program again */
        _exit(internal_jail_main(argv[3]));
    if (jail_init(&error) < 0) {
        print_error("%s\n", error.message);
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_template_boots_once_and_its_snapshot_is_reused),
        cmocka_unit_test(clones_share_nothing_that_they_write),
        cmocka_unit_test(a_clone_is_saved_as_a_difference_and_restored_again),
        cmocka_unit_test(a_clone_is_saved_while_its_channel_is_full),
        cmocka_unit_test(a_snapshot_from_another_platform_is_refused_and_kept),
        cmocka_unit_test(each_way_of_ending_is_told_apart),
        cmocka_unit_test(a_damaged_state_is_an_error),
    };
    if (argc == 2) { /* only the cases that match a pattern, after the one that opens the host */
        cmocka_set_test_filter("a_template_boots_*");
        cmocka_run_group_tests(tests, NULL, NULL);
        cmocka_set_test_filter(argv[1]);
    }
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    failed += run_adoption_cases() + run_disk_cases();
    if (getenv("AIRLOCK_TEST_FULL") || argc == 2)
        failed += run_limit_cases();
    else
        print_message("SKIPPED: the cases on limits are slow, and run with scripts/test --full\n");
    test_run_task(close_host);
    return failed;
}
