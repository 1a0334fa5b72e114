#include "intercept/stage/shortcut/route.h"

#include "common/settings.h"

#include <string.h>

/* Costs in microseconds, as measured on an H100 and an H200. */
enum {
    COPY_COST = 7,
    BYTES_PER_MICROSECOND = 40000, /* through the shared ring, download and upload overlapping */
    TURN_COST = 150,               /* when ranks that share a GPU without MPS swap on it */
    SECOND_COPY_COST = 20,
    LEAST_FOR_KERNEL = 32 << 10 /* a type of this size is likely to need the pack kernel anyway */
};

enum {
    LARGEST_EAGER = 64 << 10,
    EAGER_PATIENCE_NS = 100 * 1000,
    SHORT_PATIENCE_NS = 2 * 1000 * 1000,
    LONG_PATIENCE_NS = 20 * 1000 * 1000,
    SHUN_LISTS = 256,
    FIRST_SHUN = 4,
    LONGEST_SHUN = 4096
};

/* A receiver that let an offer lapse is sent none for a while, and for longer each time. */
struct shun {
    unsigned left;
    unsigned length;
};

static struct shun shuns[SHUN_LISTS];

/* What the shared ring would cost for the sends that are started together. One turn on the GPU can
 * serve them all, and the last burst is the best guess at this one. */
static _Atomic uint64_t burst;
static _Atomic uint64_t last_burst;

void route_end_burst(void)
{
    uint64_t cost = atomic_load_explicit(&burst, memory_order_relaxed);
    if (cost != 0) {
        last_burst = cost;
        burst = 0;
    }
}

static bool take_turns(int receiver, struct memory memory)
{
    struct gpu_identity own = gpu_identity_of(memory);
    const struct gpu_identity *other = &node.board->guests[receiver].gpu;
    return memcmp(own.uuid, other->uuid, sizeof own.uuid) == 0 &&
           !(own.is_under_mps && other->is_under_mps);
}

struct route_choice route_choose(const struct label *label, struct memory memory, bool is_in_a_row,
                                 bool blocking)
{
    uint64_t cost = COPY_COST + label->bytes / BYTES_PER_MICROSECOND;
    cost += !is_in_a_row && label->bytes >= LEAST_FOR_KERNEL ? 2 * TURN_COST : 0;
    if (!blocking) {
        cost += atomic_fetch_add(&burst, cost);
        cost = cost > last_burst ? cost : last_burst;
    }
    struct shun *shun = &shuns[label->receiver % SHUN_LISTS];
    if (shun->left > 0 || label->bytes > LARGEST_OFFER || !node.can_spill ||
        settings.device_limit == 0) {
        shun->left -= shun->left > 0;
        return (struct route_choice){0};
    }
    uint64_t turn = take_turns(label->receiver, memory) ? TURN_COST : 0;
    return (struct route_choice){.by_mapping = is_in_a_row && cost > turn,
                                 .by_device_ring = cost > (turn ? 2 * turn : SECOND_COPY_COST)};
}

/* Programs count on a small send to end without its receiver, as it does in every MPI. A large one
 * would wait there too, so it gives up only to rule out a deadlock. */
uint64_t route_patience(uint64_t bytes, bool blocking)
{
    if (bytes <= LARGEST_EAGER) {
        return blocking ? EAGER_PATIENCE_NS : SHORT_PATIENCE_NS;
    }
    return LONG_PATIENCE_NS + bytes;
}

void route_note_offer(int receiver, bool was_withdrawn)
{
    struct shun *shun = &shuns[receiver % SHUN_LISTS];
    if (!was_withdrawn) {
        shun->length -= (shun->length + 3) / 4;
    } else if (shun->left == 0) {
        shun->length = shun->length < FIRST_SHUN ? FIRST_SHUN : 2 * shun->length;
        shun->length = shun->length < LONGEST_SHUN ? shun->length : LONGEST_SHUN;
        shun->left = shun->length;
    }
}
