#include "api/e2b/envd/multipart.h"
#include "tests/unit/support/test.h"

#include <event2/buffer.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#define FORM_TYPE "multipart/form-data; charset=x; boundary=\"edge\""

/* Hands out a buffer in pieces of random length. */
typedef struct Pieces {
    const uint8_t *bytes;
    size_t left, length_max;
    uint64_t seed;
} Pieces;

static ssize_t next_piece(void *context, const uint8_t **ret, UNUSED Error *error) {
    Pieces *pieces = context;
    size_t length = 1 + test_random(&pieces->seed) % pieces->length_max;
    length = length < pieces->left ? length : pieces->left;
    *ret = pieces->bytes;
    pieces->bytes += length;
    pieces->left -= length;
    return (ssize_t)length;
}

DEFINE_CLEANUP(struct evbuffer, evbuffer_free)
#define AUTO_BUFFER CLEANUP(evbuffer_free_at)

static ssize_t gather(Source source, struct evbuffer *buffer, Error *error) {
    const uint8_t *bytes;
    ssize_t length;
    while ((length = source.read(source.context, &bytes, error)) > 0)
        evbuffer_add(buffer, bytes, (size_t)length);
    return length;
}

/* Writes "name|filename|content|" for each part. */
static int read_form(Pieces pieces, bool escapes, struct evbuffer *parts, Error *error) {
    CLEANUP(multipart_free_at) Multipart *form = NULL;
    TRY(multipart_open((Source){next_piece, &pieces}, FORM_TYPE, escapes, &form, error));
    MultipartPart part;
    int result;
    while ((result = multipart_next(form, &part, error)) > 0) {
        evbuffer_add_printf(parts, "%s|%s|", part.name ? part.name : "-",
                            part.filename ? part.filename : "-");
        TRY(gather(part.content, parts, error));
        evbuffer_add(parts, "|", 1);
    }
    return result;
}

static void assert_holds(struct evbuffer *buffer, const void *bytes, size_t length) {
    assert_int_equal(evbuffer_get_length(buffer), length);
    assert_memory_equal(evbuffer_pullup(buffer, -1), bytes, length);
}

static const char form[] =
    "preamble\r\n--edge\r\n"
    "content-disposition: form-data; name=file; filename=\"a;b%22%0A%20\\\\c\"\r\n"
    "Content-Type: text/plain\r\n\r\n"
    "one\r\n--edg\r\n-\r\n--edge\r\n\r\n"
    "\r\n--edge  \r\n"
    "Content-Disposition: form-data; filename=\"; name=x\"; name=\"y\"\r\n\r\n"
    "three\r\n--edge--";

static void a_form_reads_the_same_however_it_is_cut(UNUSED void **state) {
    static const char expected[] = "file|a;b\"\n%20\\c|one\r\n--edg\r\n-|-|-||y|; name=x|three|";
    for (uint64_t seed = 1; seed < 300; seed++) {
        Error error;
        AUTO_BUFFER struct evbuffer *parts = evbuffer_new();
        assert_ok(read_form((Pieces){(const uint8_t *)form, strlen(form), seed, seed}, true, parts,
                            &error));
        assert_holds(parts, expected, strlen(expected));
    }
}

static void a_form_that_is_cut_short_fails(UNUSED void **state) {
    for (size_t length = 0; length < strlen(form); length++) {
        AUTO_BUFFER struct evbuffer *parts = evbuffer_new();
        Pieces pieces = {(const uint8_t *)form, length, 9, 1};
        assert_int_equal(read_form(pieces, false, parts, NULL), -EINVAL);
    }
}

static void a_damaged_form_is_read_or_refused(UNUSED void **state) {
    static const char marks[] = "\r\n-;=\"\\%";
    for (uint64_t seed = 1; seed < 2000; seed++) {
        uint8_t damaged[sizeof form];
        memcpy(damaged, form, sizeof form);
        uint64_t random = seed;
        for (int i = 0; i < 4; i++)
            damaged[test_random(&random) % sizeof form] =
                marks[test_random(&random) % sizeof marks];
        AUTO_BUFFER struct evbuffer *parts = evbuffer_new();
        int result = read_form((Pieces){damaged, sizeof form, 40, seed}, seed % 2, parts, NULL);
        assert_true(result == 0 || result == -EINVAL);
    }
}

static void a_part_may_be_large_but_its_head_may_not(UNUSED void **state) {
    AUTO_FREE char *large = xasprintf("--edge\r\n\r\n%900000s\r\n--edge--", "");
    AUTO_FREE char *wordy = xasprintf("--edge\r\nA:%900000s\r\n\r\n\r\n--edge--", "");
    AUTO_BUFFER struct evbuffer *parts = evbuffer_new();
    Error error;
    assert_ok(read_form((Pieces){(uint8_t *)large, strlen(large), MIB, 1}, false, parts, &error));
    assert_int_equal(evbuffer_get_length(parts), strlen("-|-||") + 900000);
    assert_true(read_form((Pieces){(uint8_t *)wordy, strlen(wordy), MIB, 1}, false, parts, &error));
    assert_contains(error.message, "head may have");
}

static size_t gzip_into(uint8_t *target, size_t size, const uint8_t *bytes, size_t length) {
    z_stream zlib = {
        .next_in = bytes, .avail_in = (uInt)length, .next_out = target, .avail_out = (uInt)size};
    deflateInit2(&zlib, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    deflateEnd(&zlib);
    return size - zlib.avail_out;
}

static ssize_t unpack(Pieces pieces, struct evbuffer *buffer) {
    Source source = {next_piece, &pieces};
    CLEANUP(gunzip_free_at) UNUSED Gunzip *gunzip = gunzip_wrap(&source);
    return gather(source, buffer, NULL);
}

TASK_TEST(gzip_members_unpack_whole_or_fail) {
    static uint8_t plain[512 * KIB], packed[64 * KIB];
    for (size_t i = 0; i < sizeof plain; i++)
        plain[i] = (uint8_t)(i / 1000);
    /* The first member ends exactly where the output buffer does. */
    size_t length = gzip_into(packed, sizeof packed, plain, 256 * KIB);
    length += gzip_into(packed + length, sizeof packed - length, plain + 256 * KIB, 256 * KIB);
    for (size_t length_max = 1; length_max < MIB; length_max *= 7) {
        AUTO_BUFFER struct evbuffer *buffer = evbuffer_new();
        assert_int_equal(unpack((Pieces){packed, length, length_max, 1}, buffer), 0);
        assert_holds(buffer, plain, sizeof plain);
        assert_int_equal(unpack((Pieces){packed, length - 1, length_max, 1}, buffer), -EINVAL);
        assert_int_equal(unpack((Pieces){packed, length + 2, length_max, 1}, buffer), -EINVAL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_form_reads_the_same_however_it_is_cut),
        cmocka_unit_test(a_form_that_is_cut_short_fails),
        cmocka_unit_test(a_damaged_form_is_read_or_refused),
        cmocka_unit_test(a_part_may_be_large_but_its_head_may_not),
        cmocka_unit_test(gzip_members_unpack_whole_or_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
