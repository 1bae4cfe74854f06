#include "tests/unit/support/test.h"

#include "base/file.h"
#include "snapshot/delta.h"
#include "snapshot/sparse.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE (3 * MIB + 100)

static Error error;

/* Writes and punches holes at random. */
static void scribble(const char *path, uint64_t *seed, int changes) {
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(ftruncate(fd, SIZE), 0);
    for (int i = 0; i < changes; i++) {
        char bytes[20000];
        size_t length = 1 + test_random(seed) % sizeof bytes;
        off_t offset = (off_t)(i == 1 ? SIZE - length : test_random(seed) % (SIZE - length));
        memset(bytes, (int)test_random(seed), length);
        if (test_random(seed) % 4 != 0 ||
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, 200000) < 0)
            assert_int_equal(pwrite(fd, bytes, length, offset), length);
    }
}

static off_t make_delta(uint64_t seed, int changes) {
    const char *names[] = {"parent", "changed", "delta", "merged"};
    for (size_t i = 0; i < COUNT(names); i++)
        unlink(test_path(names[i]));
    scribble(test_path("parent"), &seed, 30);
    assert_ok(sparse_clone(test_path("parent"), test_path("changed"), &error));
    scribble(test_path("changed"), &seed, changes);
    CLEANUP(delta_free_at) Delta *delta = NULL;
    assert_ok(delta_create(test_path("delta"), SIZE, &delta, &error));
    assert_int_equal(delta_add(delta, SIZE, "x", 1, &error), -EINVAL);
    assert_ok(delta_add_differences(delta, test_path("parent"), test_path("changed"), &error));
    assert_ok(delta_finish(delta, &error));
    struct stat status;
    assert_int_equal(stat(test_path("delta"), &status), 0);
    return status.st_size;
}

static int merge(void) {
    return delta_merge(test_path("parent"), test_path("delta"), test_path("merged"), &error);
}

static void merging_gives_back_the_changed_file(UNUSED void **state) {
    assert_int_equal(make_delta(1, 0), 24 + 16);
    for (int round = 1; round <= 20; round++) {
        make_delta((uint64_t)round, round);
        assert_ok(merge());
        AUTO_FREE char *expected = NULL;
        AUTO_FREE char *merged = NULL;
        size_t length;
        assert_ok(file_read(test_path("changed"), SIZE, &expected, NULL, &error));
        assert_ok(file_read(test_path("merged"), SIZE, &merged, &length, &error));
        assert_int_equal(length, SIZE);
        assert_int_equal(memcmp(merged, expected, SIZE), 0);
    }
}

static void a_damaged_or_later_delta_leaves_no_file(UNUSED void **state) {
    for (off_t kept = make_delta(7, 10) - 1; kept > 0; kept /= 3) {
        assert_int_equal(truncate(test_path("delta"), kept), 0);
        assert_int_equal(merge(), -EBADMSG);
        assert_false(file_exists(test_path("merged")));
    }
    make_delta(7, 10);
    AUTO_CLOSE int fd = open(test_path("delta"), O_WRONLY);
    assert_int_equal(pwrite(fd, "\2", 1, 8), 1);
    assert_int_equal(merge(), -ENOTRECOVERABLE);
    assert_contains(error.message, "later version");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merging_gives_back_the_changed_file),
        cmocka_unit_test(a_damaged_or_later_delta_leaves_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
