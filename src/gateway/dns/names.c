#include "gateway/dns/names.h"

#include "base/log.h"
#include "base/text.h"

#include <string.h>
#include <sys/queue.h>
#include <unistd.h>
#include <uthash.h>

#define RANGE_START 0xC6120000U
#define RANGE_SIZE (1U << 17)
#define RECORD_VERSION 1

/* The file is an array of these, in no order. Numbers are big-endian. */
typedef struct Record {
    uint8_t version;
    uint8_t unused;
    char name[NAME_LENGTH_MAX + 1];
    uint32_t serial; /* counts assignments; the address follows from it */
} Record;

typedef struct Entry {
    uint32_t offset; /* of the address within the range */
    size_t position; /* in the file */
    UT_hash_handle by_name, by_offset;
    TAILQ_ENTRY(Entry) in_age;
    char name[];
} Entry;

struct Names {
    int fd;
    size_t capacity, count;
    uint32_t last_serial;
    Entry *by_name, *by_offset;
    TAILQ_HEAD(, Entry) oldest_first;
};

static Entry *find_name(const Names *names, const char *name) {
    Entry *entry;
    HASH_FIND(by_name, names->by_name, name, strlen(name), entry);
    return entry;
}

static Entry *find_offset(const Names *names, uint32_t offset) {
    Entry *entry;
    HASH_FIND(by_offset, names->by_offset, &offset, sizeof offset, entry);
    return entry;
}

static Entry *insert(Names *names, const char *name, uint32_t serial, size_t position) {
    size_t length = strlen(name);
    Entry *entry = xcalloc(1, sizeof(Entry) + length + 1);
    memcpy(entry->name, name, length + 1);
    entry->offset = serial % RANGE_SIZE;
    entry->position = position;
    HASH_ADD_KEYPTR(by_name, names->by_name, entry->name, length, entry);
    HASH_ADD(by_offset, names->by_offset, offset, sizeof entry->offset, entry);
    TAILQ_INSERT_TAIL(&names->oldest_first, entry, in_age);
    names->count++;
    return entry;
}

static size_t forget_oldest(Names *names) {
    Entry *entry = TAILQ_FIRST(&names->oldest_first);
    size_t position = entry->position;
    HASH_DELETE(by_name, names->by_name, entry);
    HASH_DELETE(by_offset, names->by_offset, entry);
    TAILQ_REMOVE(&names->oldest_first, entry, in_age);
    names->count--;
    free(entry);
    return position;
}

static void touch(Names *names, Entry *entry) {
    TAILQ_REMOVE(&names->oldest_first, entry, in_age);
    TAILQ_INSERT_TAIL(&names->oldest_first, entry, in_age);
}

static bool load_next(Names *names) {
    Record record;
    if (pread(names->fd, &record, sizeof record, names->count * sizeof record) != sizeof record ||
        record.version != RECORD_VERSION || record.name[NAME_LENGTH_MAX] != '\0')
        return false;
    uint32_t serial = ntohl(record.serial);
    if (find_name(names, record.name) || find_offset(names, serial % RANGE_SIZE))
        return false;
    insert(names, record.name, serial, names->count);
    if (serial > names->last_serial)
        names->last_serial = serial;
    return true;
}

Names *names_open(int fd, size_t capacity) {
    Names *names = NEW(Names);
    names->fd = fd;
    names->capacity = capacity;
    TAILQ_INIT(&names->oldest_first);
    while (names->count < capacity && load_next(names)) {
    }
    return names;
}

void names_free(Names *names) {
    while (names->count > 0)
        forget_oldest(names);
    free(names);
}

/* Some programs take an address that ends in 0 or 255 for a network's. */
static uint32_t next_serial(Names *names) {
    for (;;) {
        uint32_t serial = ++names->last_serial;
        if (serial % 256 != 0 && serial % 256 != 255 && !find_offset(names, serial % RANGE_SIZE))
            return serial;
    }
}

static Entry *add(Names *names, const char *name) {
    size_t position = names->count < names->capacity ? names->count : forget_oldest(names);
    uint32_t serial = next_serial(names);
    Record record = {.version = RECORD_VERSION, .serial = htonl(serial)};
    TEXT_COPY(record.name, name);
    if (pwrite(names->fd, &record, sizeof record, position * sizeof record) != sizeof record)
        log_debug("cannot save a name, so it will not outlive this gateway");
    return insert(names, record.name, serial, position);
}

struct in_addr names_assign(Names *names, const char *name) {
    Entry *entry = find_name(names, name);
    if (!entry)
        entry = add(names, name);
    touch(names, entry);
    return (struct in_addr){htonl(RANGE_START + entry->offset)};
}

const char *names_find(Names *names, struct in_addr address) {
    Entry *entry = find_offset(names, ntohl(address.s_addr) - RANGE_START);
    if (!entry)
        return NULL;
    touch(names, entry);
    return entry->name;
}
