#include "intercept/stage/shortcut/exports.h"

#include "common/log.h"
#include "common/settings.h"
#include "intercept/cuda/allocation.h"
#include "intercept/stage/shortcut/node.h"
#include "intercept/stage/shortcut/upkeep.h"
#include "trace/recorder.h"

enum {
    GRANULE = 2 << 20, /* a small allocation is mapped with all that share its block */
    REMEMBERED = 128,

    IDLE_AFTER_USES = 4096
};

enum standing {
    UNUSED,
    CURRENT,
    UNEXPORTABLE,
    RETIRING
};

struct entry {
    enum standing standing;
    int holds;
    struct gpu_allocation allocation;
    uint64_t cost;
    uint64_t last_use;
};

atomic_bool exports_have_begun;

static struct entry entries[EXPORT_COUNT];
static int entry_end;
static uint64_t spent;
static uint64_t uses;

/* False while the neighbour may still have it mapped. */
static bool take_back(int neighbour, int export)
{
    struct guest *guest = &node.board->guests[neighbour];
    uint8_t state = guest->exports[export];
    uint8_t next;
    do {
        if (state == EXPORT_UNKNOWN || state == EXPORT_STALE || state == EXPORT_CLOSING) {
            return state == EXPORT_UNKNOWN;
        }
        next = state == EXPORT_MAPPED || state == EXPORT_OPENING ? EXPORT_STALE : EXPORT_UNKNOWN;
    } while (!atomic_compare_exchange_strong(&guest->exports[export], &state, next));
    if (next == EXPORT_STALE) {
        node.board->stale_since = trace_clock();
        node.board->stale_count++;
        guest->has_stale = true;
        sem_post(&node.ranks[neighbour].board->doorbell);
    }
    return next == EXPORT_UNKNOWN;
}

static void retire(int export)
{
    struct entry *entry = &entries[export];
    bool is_gone = true;
    for (int i = 0; i < node.count; i++) {
        is_gone &= take_back(i, export);
    }
    entry->standing = is_gone ? UNUSED : RETIRING;
    spent -= is_gone ? entry->cost : 0;
}

static void sweep(bool needs_room)
{
    for (int i = 0; i < entry_end; i++) {
        const struct entry *entry = &entries[i];
        if (entry->standing == UNUSED || entry->holds > 0) {
            continue;
        }
        if (entry->standing == RETIRING ||
            (needs_room && uses - entry->last_use > IDLE_AFTER_USES) ||
            gpu_allocation_at(entry->allocation.start).id != entry->allocation.id) {
            retire(i);
        }
    }
}

void exports_sweep(void)
{
    sweep(false);
}

/* Mapping costs more than a buffer that is sent only once could win. */
static bool has_come_before(uint64_t id)
{
    static uint64_t ids[REMEMBERED];
    static unsigned next;
    for (int i = 0; i < REMEMBERED; i++) {
        if (ids[i] == id) {
            return true;
        }
    }
    ids[next++ % REMEMBERED] = id;
    return false;
}

static int find_room(uint64_t cost)
{
    for (int i = 0; i < EXPORT_COUNT && spent + cost <= settings.device_limit / 2; i++) {
        if (entries[i].standing == UNUSED) {
            return i;
        }
    }
    return -1;
}

static int add(struct gpu_allocation allocation, struct memory memory, bool is_ring)
{
    uint64_t cost = is_ring ? 0 : (allocation.size + GRANULE - 1) / GRANULE * GRANULE;
    if (cost > settings.device_limit / 2 || (!is_ring && !has_come_before(allocation.id)) ||
        !upkeep_start()) {
        return -1;
    }
    /* First, since a neighbour cannot map new memory at the address of old that it still has. */
    sweep(find_room(cost) < 0);
    int export = find_room(cost);
    if (export >= 0) {
        struct gpu_offer offer = gpu_offer(memory, allocation.start, allocation.size);
        node.board->exports[export] = offer;
        if (!offer.is_made) {
            LOG_WARNING_ONCE("cannot share this rank's GPU memory with others, so its messages "
                             "pass through host memory");
        }
        entries[export] = (struct entry){.standing = offer.is_made ? CURRENT : UNEXPORTABLE,
                                         .allocation = allocation,
                                         .cost = offer.is_made ? cost : 0};
        spent += entries[export].cost;
        exports_have_begun = true;
        entry_end = export < entry_end ? entry_end : export + 1;
    }
    return export;
}

static int find(uint64_t id)
{
    for (int i = 0; i < entry_end; i++) {
        if (entries[i].standing != UNUSED && entries[i].allocation.id == id) {
            return i;
        }
    }
    return -1;
}

int exports_hold(struct gpu_allocation allocation, struct memory memory, int receiver, bool is_ring)
{
    uses++;
    int export = find(allocation.id);
    export = export >= 0 ? export : add(allocation, memory, is_ring);
    if (export < 0) {
        return -1;
    }
    struct entry *entry = &entries[export];
    struct guest *guest = &node.board->guests[receiver];
    entry->last_use = uses;
    if (entry->standing != CURRENT) {
        return -1;
    }
    uint8_t state = guest->exports[export];
    if (state == EXPORT_UNKNOWN) {
        guest->exports[export] = EXPORT_ASKED;
        guest->has_asked = true;
    }
    entry->holds += state == EXPORT_MAPPED;
    return state == EXPORT_MAPPED ? export : -1;
}

void exports_let_go(int export)
{
    entries[export].holds--;
}

void exports_withdraw(uint64_t id)
{
    for (int i = 0; i < entry_end; i++) {
        if (entries[i].standing != UNUSED && entries[i].holds == 0 &&
            (id == EVERY_EXPORT || entries[i].allocation.id == id)) {
            retire(i);
        }
    }
}

static struct gpu_allocation segments[RING_SEGMENTS];

struct gpu_allocation exports_ring_segment(int index, struct memory near)
{
    static bool is_in_vain; /* one was made that cannot be offered, and is never freed */
    struct gpu_allocation *segment = &segments[index];
    struct gpu_allocation found = segment->id != 0 ? gpu_allocation_at(segment->start) : *segment;
    if (segment->id == 0 || found.id != segment->id) {
        if (is_in_vain || found.is_unknown) {
            return (struct gpu_allocation){0};
        }
        char *start = gpu_allocate_spare(near, ring_segment_size(device_ring.size, index));
        *segment = start != NULL ? gpu_allocation_at(start) : (struct gpu_allocation){0};
        is_in_vain = start != NULL && segment->id == 0;
    }
    return *segment;
}

void exports_free_ring(void)
{
    for (int i = 0; i < RING_SEGMENTS; i++) {
        struct gpu_allocation *segment = &segments[i];
        if (segment->id != 0 && device_ring.taken[i] == NULL &&
            gpu_allocation_at(segment->start).id == segment->id) {
            exports_withdraw(segment->id);
            gpu_free(&(struct gpu_mapping){.address = segment->start,
                                           .memory = gpu_classify(segment->start)});
            *segment = (struct gpu_allocation){0};
        }
    }
}
