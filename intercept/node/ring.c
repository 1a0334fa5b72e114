#include "intercept/node/ring.h"

#include "common/invariant.h"
#include "common/smaller.h"

#include <unistd.h>

enum {
    ALIGNMENT = 256
};

uint64_t ring_size_within(uint64_t limit)
{
    uint64_t unit = (uint64_t)sysconf(_SC_PAGESIZE) << (RING_SEGMENTS - 1);
    return limit / unit * unit;
}

uint64_t ring_segment_start(uint64_t ring_size, int segment)
{
    return segment == 0 ? 0 : ring_size >> (RING_SEGMENTS - segment);
}

uint64_t ring_segment_size(uint64_t ring_size, int segment)
{
    return ring_segment_start(ring_size, segment == 0 ? 1 : segment);
}

bool ring_take(struct ring *ring, struct extent *extent, uint64_t bytes)
{
    uint64_t size = round_up(bytes, ALIGNMENT);
    for (int segment = 0; segment < RING_SEGMENTS; segment++) {
        uint64_t offset = 0;
        struct extent **link = &ring->taken[segment];
        for (; *link != NULL && (*link)->offset - offset < size; link = &(*link)->next) {
            offset = (*link)->offset + (*link)->size;
        }
        if (size <= ring_segment_size(ring->size, segment) - offset) {
            *extent = (struct extent){*link, segment, offset, size};
            *link = extent;
            return true;
        }
    }
    return false;
}

void ring_give(struct ring *ring, struct extent *extent)
{
    if (extent->size == 0) {
        return;
    }
    struct extent **link = &ring->taken[extent->segment];
    while (*link != extent) {
        INVARIANT(*link != NULL);
        link = &(*link)->next;
    }
    *link = extent->next;
    extent->size = 0;
}
