/* Room in a ring, which is taken and given back in any order. Its segments double in size and the
 * lowest that fits is used, so the memory behind them can be made as it is needed. */
#ifndef INTERCEPT_NODE_RING_H
#define INTERCEPT_NODE_RING_H

#include <stdbool.h>
#include <stdint.h>

enum {
    RING_SEGMENTS = 6
};

struct extent {
    struct extent *next;
    int segment;
    uint64_t offset;
    uint64_t size; /* 0: not taken */
};

struct ring {
    uint64_t size;
    struct extent *taken[RING_SEGMENTS]; /* by rising offset */
};

/* The largest size up to `limit` whose segments are whole pages. */
uint64_t ring_size_within(uint64_t limit);

uint64_t ring_segment_start(uint64_t ring_size, int segment);
uint64_t ring_segment_size(uint64_t ring_size, int segment);

/* The extent must stay where it is until it is given back. */
bool ring_take(struct ring *ring, struct extent *extent, uint64_t bytes);
void ring_give(struct ring *ring, struct extent *extent);

#endif
