/* The memory that one rank exposes through a window. */
#ifndef INTERCEPT_ONESIDED_REGIONS_H
#define INTERCEPT_ONESIDED_REGIONS_H

#include "common/array.h"
#include "common/map.h"
#include "intercept/onesided/block.h"

struct region {
    uint64_t start;
    uint64_t size; /* not 0 */
    struct memory memory;
    bool is_mpis; /* the MPI carries the accesses to it */
};

/* The regions of one CUDA context. */
struct context_share {
    struct memory memory;
    size_t regions; /* 0: the entry is free */
};

/* All zeros is an empty set. */
struct regions {
    struct map by_start;
    /* A tree of tsearch. It lacks those that overlapped another, which some MPIs let pass. */
    void *by_address;
    size_t overlapping;
    ARRAY_OF(struct context_share) contexts; /* no entry ever moves to another index */
};

bool regions_overlap(const struct regions *regions, const struct region *region);
bool regions_add(struct regions *regions, const struct region *region); /* false: no memory */

/* Returns the region that started there, or all zeros. */
struct region regions_remove(struct regions *regions, uint64_t start);
void regions_clear(struct regions *regions);

/* VERDICT_DONE, with their memory, if all bytes of the stretch are the helper's to touch. */
enum verdict regions_locate(const struct regions *regions, const struct stretch *stretch,
                            struct memory *memory);

#endif
