/* Where to look for other kinds of memory in a datatype. A dense range is a part of an element that
 * has no wide gap, so that its two ends speak for all of it. */
#ifndef INTERCEPT_CORE_DENSE_RANGES_H
#define INTERCEPT_CORE_DENSE_RANGES_H

#include "intercept/core/datatype.h"

enum {
    NARROW_GAP = 4096, /* no other kind of memory fits into less */
    WIDE_GAP =
        1 << 20 /* nor, since GPUs take addresses by the 2 MiB, is any likely in less than this */
};

/* The first and the last byte of each range, counted from the buffer argument. */
struct dense_ranges {
    size_t count;
    int64_t ends[];
};

/* Worked out at the first asking. Null, after logging the cause, if memory is short. */
const struct dense_ranges *dense_ranges_of(struct datatype *type);

#endif
