#include "node/stock/pool.h"

#include "base/log.h"
#include "node/errand.h"
#include "node/room.h"
#include "node/stock/demand.h"

#include <stdlib.h>
#include <sys/param.h>

#define RETRY_MS 2000
#define SHED_PAUSE_MS 30000
/* Refilling would slow a claim's reply, and under emulation its first command. It waits for the
 * command only if the pool was full, so a run of claims is not left short. */
#define REPLY_PAUSE_MS 20
#define COMMAND_PAUSE_MS 300

typedef struct Spare {
    Pool *pool;
    Slot *slot;
    /* Fills the emulator's translation cache: a slot's first reply, or a guest's first command. */
    Task *warming;
    bool is_warm;
    STAILQ_ENTRY(Spare) link;
} Spare;

typedef struct Shelf {
    STAILQ_HEAD(, Spare) spares;
    size_t count, wanted;
    int64_t misses;
} Shelf;

struct Pool {
    const Host *host;
    const Base *base;
    Shelf slots, guests;
    Demand demand;
    void (*on_change)(void);
    Error failure;
    int claims; /* under way; refilling waits for them */
    Deadline quiet_at;
    Task *refiller;
    Condition changed;
};

static Deadline refill_after;

static void changed(Pool *pool) {
    pool->guests.wanted = pool->demand.target;
    condition_wake(&pool->changed);
    pool->on_change();
}

static void spare_free(Spare *spare) {
    task_stop(spare->warming);
    slot_free(spare->slot);
    free(spare);
}
DEFINE_CLEANUP(Spare, spare_free)
#define AUTO_SPARE CLEANUP(spare_free_at)

static void shelve(Shelf *shelf, Spare *spare) {
    STAILQ_INSERT_TAIL(&shelf->spares, spare, link);
    shelf->count++;
}

/* The oldest that is still alive, or NULL. */
static Spare *take(Shelf *shelf) {
    for (Spare *spare; (spare = STAILQ_FIRST(&shelf->spares)); spare_free(spare)) {
        STAILQ_REMOVE_HEAD(&shelf->spares, link);
        shelf->count--;
        if (slot_is_alive(spare->slot))
            return spare;
    }
    return NULL;
}

static int prepare(Pool *pool, Spare **ret, Error *error) {
    AUTO_SPARE Spare *spare = NEW(Spare);
    spare->pool = pool;
    TRY(slot_prepare(pool->host, &pool->base->origin, &spare->slot, error));
    *ret = TAKE(spare);
    return 0;
}

static bool is_emulated(const Pool *pool) {
    return !vmm_uses_kvm(&pool->host->vmm);
}

static void warm_up(void *argument) {
    Spare *spare = argument;
    const Template *template = spare->pool->base->template;
    /* The first run is slowed by translation, and so takes other paths than a quick one. */
    for (int runs = is_emulated(spare->pool) ? 2 : 1; runs > 0 && !task_is_cancelled(); runs--)
        errand_run(spare->slot, template->user, template->warm_up, NULL, NULL);
    spare->is_warm = true;
    changed(spare->pool);
}

/* A failure shows again when the slot is used. */
static void rehearse(void *argument) {
    Spare *spare = argument;
    Slot *slot = spare->slot;
    jail_set_background(slot->vm->jail, true);
    if (slot_start(slot, NULL) == 0)
        errand_rehearse(slot, spare->pool->base->template);
    if (task_is_cancelled())
        return;
    if (slot_pause(slot, false, NULL) < 0)
        jail_kill(slot->vm->jail);
    spare->is_warm = true;
    changed(spare->pool);
}

/* Lets a slot's guest run, however far its rehearsal has got. */
static int set_going(Spare *spare, Error *error) {
    task_stop(TAKE(spare->warming));
    spare->is_warm = false;
    return spare->slot->is_paused ? slot_continue(spare->slot, error) : 0;
}

static bool is_warming(const Shelf *shelf) {
    const Spare *spare;
    STAILQ_FOREACH(spare, &shelf->spares, link) {
        if (spare->warming && !spare->is_warm)
            return true;
    }
    return false;
}

static bool is_full(const Shelf *shelf) {
    return shelf->count >= shelf->wanted && !is_warming(shelf);
}

static int add_slot(Pool *pool, Error *error) {
    Spare *spare;
    TRY(prepare(pool, &spare, error));
    if (is_emulated(pool))
        spare->warming = task_start(rehearse, spare);
    shelve(&pool->slots, spare);
    return 0;
}

static int add_guest(Pool *pool, Error *error) {
    const Host *host = pool->host;
    TRY(room_check(host->slots, host->disk_reserve_mib, &pool->base->origin.shape, error));
    AUTO_SPARE Spare *spare = take(&pool->slots);
    if (!spare)
        TRY(prepare(pool, &spare, error));
    jail_set_background(spare->slot->vm->jail, true);
    TRY(set_going(spare, error));
    const Template *template = pool->base->template;
    TRY(startup_distrust(template, errand_identify(spare->slot, template, NULL, NULL, error),
                         error));
    spare->warming = task_start(warm_up, spare);
    shelve(&pool->guests, TAKE(spare));
    return 0;
}

static bool drop(Shelf *shelf) {
    AUTO_SPARE Spare *spare = take(shelf);
    return spare != NULL;
}

/* A release's guests run its start command while they wait, and so can end by themselves. */
static int drop_dead_guest(Shelf *guests, Error *error) {
    Spare *spare;
    STAILQ_FOREACH(spare, &guests->spares, link) {
        if (slot_is_alive(spare->slot))
            continue;
        STAILQ_REMOVE(&guests->spares, spare, Spare, link);
        guests->count--;
        spare_free(spare);
        return error_set(error, EHOSTDOWN, "a guest ended while it waited in the pool");
    }
    return 0;
}

static int refill_one(Pool *pool, Error *error) {
    TRY(drop_dead_guest(&pool->guests, error));
    bool is_quiet = pool->claims == 0;
    if (pool->guests.count > pool->guests.wanted)
        return drop(&pool->guests);
    if (pool->slots.count > pool->slots.wanted)
        return drop(&pool->slots);
    Deadline allowed_at = MAX(refill_after, pool->quiet_at);
    if (clock_monotonic_ms() < allowed_at) {
        condition_wait(&pool->changed, allowed_at);
        return 0;
    }
    if (is_quiet && pool->guests.count < pool->guests.wanted && !is_warming(&pool->guests))
        return add_guest(pool, error);
    if (!is_quiet || pool->slots.count >= pool->slots.wanted || is_warming(&pool->slots))
        return condition_wait(&pool->changed, FOREVER);
    return add_slot(pool, error);
}

static void keep_refilling(void *argument) {
    Pool *pool = argument;
    while (!task_is_cancelled()) {
        Error error = {0};
        bool has_failed = refill_one(pool, &error) < 0 && !task_is_cancelled();
        if (has_failed && pool->failure.code == 0)
            log_warning("cannot prepare a guest of \"%s\": %s", pool->base->template->name,
                        error.message);
        pool->failure = has_failed ? error : (Error){0};
        pool->on_change();
        if (has_failed)
            task_sleep(RETRY_MS);
    }
}

Pool *pool_new(const Base *base, void (*on_change)(void)) {
    Pool *pool = NEW(Pool);
    *pool = (Pool){.host = base->host, .base = base, .on_change = on_change};
    STAILQ_INIT(&pool->slots.spares);
    STAILQ_INIT(&pool->guests.spares);
    pool->refiller = task_start(keep_refilling, pool);
    return pool;
}

void pool_free(Pool *pool) {
    if (!pool)
        return;
    task_stop(pool->refiller);
    for (Spare *spare; (spare = take(&pool->guests)) || (spare = take(&pool->slots));)
        spare_free(spare);
    free(pool);
}

void pool_resize(Pool *pool, const PoolSize *size) {
    pool->slots.wanted = size->slots;
    demand_set_bounds(&pool->demand, size->minimum, size->maximum);
    changed(pool);
}

void pool_end_period(Pool *pool) {
    demand_end_period(&pool->demand);
    changed(pool);
}

bool pool_shed(Pool *pool) {
    if (pool->guests.count == 0)
        return false;
    refill_after = deadline_in(SHED_PAUSE_MS);
    drop(&pool->guests);
    changed(pool);
    return true;
}

const char *pool_failure(const Pool *pool) {
    return pool->failure.code ? pool->failure.message : NULL;
}

static int claim(Pool *pool, const char *sandbox_id, json_t *environment, Slot **ret,
                 Error *error) {
    const Template *template = pool->base->template;
    AUTO_SPARE Spare *spare = take(&pool->guests);
    demand_note_claim(&pool->demand, pool->guests.count + (spare != NULL));
    bool is_pooled = spare;
    if (!is_pooled) {
        pool->guests.misses += pool->demand.maximum > 0;
        spare = take(&pool->slots);
        pool->slots.misses += !spare;
        if (!spare)
            TRY(prepare(pool, &spare, error));
    }
    jail_set_background(spare->slot->vm->jail, false);
    if (!is_pooled)
        TRY(set_going(spare, error));
    /* The identity goes first: ending a warm-up keeps the agent busy for a while. */
    TRY(startup_distrust(
        template, errand_identify(spare->slot, template, sandbox_id, environment, error), error));
    task_stop(TAKE(spare->warming));
    const char *resume = template_file(template, "resume.sh");
    int result = resume ? errand_run(spare->slot, "root", resume, NULL, error) : 0;
    if (result < 0)
        return error_wrap(error, result, "the template's resume script");
    *ret = TAKE(spare->slot);
    return 0;
}

int pool_claim(Pool *pool, const char *sandbox_id, json_t *environment, Slot **ret, Error *error) {
    bool can_wait = is_emulated(pool) && pool->guests.wanted > 0 && is_full(&pool->guests);
    pool->claims++;
    int result = claim(pool, sandbox_id, environment, ret, error);
    pool->claims--;
    pool->quiet_at = deadline_in(can_wait ? COMMAND_PAUSE_MS : REPLY_PAUSE_MS);
    changed(pool);
    return result;
}

void pool_add_counts(const Pool *pool, PoolCounts *counts) {
    const Spare *spare;
    STAILQ_FOREACH(spare, &pool->guests.spares, link) {
        counts->warm_guests += spare->is_warm;
    }
    counts->slots += (int64_t)pool->slots.count;
    counts->guests += (int64_t)pool->guests.count;
    counts->wanted_guests += (int64_t)pool->guests.wanted;
    counts->slot_misses += pool->slots.misses;
    counts->pool_misses += pool->guests.misses;
}
