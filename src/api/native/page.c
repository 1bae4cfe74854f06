/* A cursor holds the key of the last item sent, and a digest that ties it to one collection. It is
 * no secret: a forged one only moves the caller within what it may list anyway. */
#include "api/native/route.h"
#include "base/encoding.h"
#include "base/text.h"

#include <string.h>

#define PAGE_LIMIT_DEFAULT 100
#define PAGE_LIMIT_MAX 1000
#define CURSOR_PREFIX "pc1_"
#define CURSOR_CHECK_BYTES 12

static char *make_cursor(const Call *call, const char *key) {
    AUTO_FREE char *scope =
        xasprintf("%s\n%s\n%s\n%s", call->caller.tenant_id.text, call->route->path,
                  call->parameters[0] ? call->parameters[0] : "", key);
    AUTO_FREE char *position = base64url_encode(key, strlen(key));
    AUTO_FREE char *check = base64url_encode(sha256_text(scope).bytes, CURSOR_CHECK_BYTES);
    return xasprintf(CURSOR_PREFIX "%s.%s", position, check);
}

static bool read_cursor(const Call *call, const char *cursor, Page *page) {
    const char *position = text_after(cursor, CURSOR_PREFIX);
    size_t length;
    AUTO_FREE char *key =
        position ? base64_decode(position, strcspn(position, "."), &length) : NULL;
    if (!key)
        return false;
    TEXT_COPY(page->after, key);
    AUTO_FREE char *expected = make_cursor(call, page->after);
    return text_equal(cursor, expected);
}

int page_read(Call *call, Page *ret, Error *error) {
    int64_t limit = 0;
    TRY(call_query_integer(call, "limit", 0, INT64_MAX, &limit, error));
    Page page = {.limit = limit == 0               ? PAGE_LIMIT_DEFAULT
                          : limit > PAGE_LIMIT_MAX ? PAGE_LIMIT_MAX
                                                   : (size_t)limit};
    const char *cursor = exchange_query(call->exchange, "cursor");
    if (cursor && cursor[0] && !read_cursor(call, cursor, &page))
        return error_field(error, EINVAL, "cursor", "cursor is not a next_cursor of this list");
    *ret = page;
    return 0;
}

int page_reply(Call *call, json_t *items, const char *last_key, Error *error) {
    AUTO_FREE char *cursor = last_key ? make_cursor(call, last_key) : NULL;
    return call_reply(call, error, "{s:o, s:s?}", "data", items, "next_cursor", cursor);
}

int page_reply_lookahead(Call *call, json_t *items, const Page *page, const char *key,
                         Error *error) {
    bool has_more = json_array_remove(items, page->limit) == 0;
    const char *last_key = json_get_string(json_array_get(items, page->limit - 1), key);
    return page_reply(call, items, has_more ? last_key : NULL, error);
}

int page_reply_from(Call *call, const json_t *all, const char *key, Error *error) {
    Page page;
    TRY(page_read(call, &page, error));
    json_t *items = json_array();
    const char *last_key = NULL;
    size_t index;
    json_t *item;
    json_array_foreach (all, index, item) {
        const char *item_key = json_get_string(item, key);
        if (!item_key || strcmp(item_key, page.after) <= 0)
            continue;
        if (json_array_size(items) == page.limit)
            return page_reply(call, items, last_key, error);
        json_array_append(items, item);
        last_key = item_key;
    }
    return page_reply(call, items, NULL, error);
}
