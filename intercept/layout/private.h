#ifndef INTERCEPT_LAYOUT_PRIVATE_H
#define INTERCEPT_LAYOUT_PRIVATE_H

#include "intercept/layout/layout.h"
#include "intercept/layout/node.h"

#include <stdatomic.h>

struct layout {
    uint64_t serial;         /* never given to another layout */
    uint64_t alignment_bits; /* every offset, stride and run length, or-ed together */
    int64_t lower;           /* the first element lies in [lower, upper) */
    int64_t upper;
    uint32_t node_count;
    atomic_uint holders;
    struct layout_node nodes[];
};

static inline const struct layout_node *layout_root(const struct layout *layout)
{
    return &layout->nodes[layout->node_count - 1];
}

#endif
