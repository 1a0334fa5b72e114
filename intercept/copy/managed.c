#include "intercept/copy/managed.h"

#include "common/map.h"
#include "common/settings.h"

#include <stdatomic.h>

enum {
    MOST_IN_TURNS = 2 << 20, /* the driver's copy is a kernel, and these move in about a turn */
    MOST_ON_TRIAL = 128 << 10,
    SHORTEST_FAULT_NS = 10 * 1000,
    BYTES_PER_NS = 2,
    MOST_FAULTS = 3,
    FIRST_PAUSE_NS = 1000 * 1000,
    LONGEST_PAUSE_NS = 1000 * 1000 * 1000,
    HISTORIES = 256
};

/* Of the copies whose starts hash alike. CUDA does not say where a page is, so the CPU tries.
 */
static struct history {
    _Atomic uint64_t not_before;
    _Atomic uint32_t pause;
    atomic_uint faults; /* slow copies in a row */
} histories[HISTORIES];

static bool (*_Atomic takes_turns_on)(struct memory memory);

void managed_ask_about_turns(bool (*takes_turns)(struct memory memory))
{
    takes_turns_on = takes_turns;
}

static struct history *history_of(struct region region)
{
    return &histories[hash_number(0, (uintptr_t)region_start(region)) % HISTORIES];
}

bool managed_is_for_cpu(struct region region, uint64_t now)
{
    /* From the start, so that the chunks of a large buffer do not count as small. */
    struct slice slice = {region.slice.base, region.slice.layout, 0,
                          region.slice.first + region.slice.bytes};
    int64_t lower = 0;
    int64_t upper = 0;
    if (region.memory.kind != MEMORY_MANAGED || region.is_mixed ||
        !gpu_lets_cpu_reach_managed(region.memory) || !layout_bounds(&slice, &lower, &upper)) {
        return false;
    }
    if (takes_turns_on != NULL && takes_turns_on(region.memory)) {
        return upper - lower <= MOST_IN_TURNS;
    }
    return upper - lower <= MOST_ON_TRIAL && settings.rates == RATES_MEASURED &&
           now >= history_of(region)->not_before;
}

/* A slow copy or two have only fetched pages that were filled on the GPU. More show that the
 * program's kernels use them. */
void managed_note_copy(struct region region, uint64_t began, uint64_t now)
{
    struct history *history = history_of(region);
    bool is_slow = now - began > SHORTEST_FAULT_NS + region.slice.bytes / BYTES_PER_NS;
    if (!is_slow) {
        history->faults = 0;
        history->pause = history->pause / 2;
    } else if (++history->faults >= MOST_FAULTS) {
        history->pause = (uint32_t)smaller(larger(UINT64_C(2) * history->pause, FIRST_PAUSE_NS),
                                           LONGEST_PAUSE_NS);
        history->not_before = now + history->pause;
        history->faults = 0;
    }
}

void managed_note_kernel(struct region region)
{
    history_of(region)->faults = 0;
}
