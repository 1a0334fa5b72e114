/* A layout's nested form, shared by the host and the pack kernel. */
#ifndef INTERCEPT_LAYOUT_NODE_H
#define INTERCEPT_LAYOUT_NODE_H

#include <stdint.h>

#ifdef __CUDACC__
#define LAYOUT_INLINE static __device__ __forceinline__
#else
#define LAYOUT_INLINE static inline
#endif

/* `count` items, `stride` apart from `offset`. An item is a run of bytes if it has no children, and
 * otherwise its children one after another. Children stand before their parents in the array, and
 * the last node, the root, has the elements as its items. */
struct layout_node {
    int64_t offset; /* from the start of the parent's item */
    int64_t stride;
    uint64_t count;
    uint64_t item_size; /* packed bytes */
    uint64_t start;     /* packed bytes before it in the parent's item */
    uint32_t first_child;
    uint32_t children;
};

/* The child that holds a packed position of the node's item. */
LAYOUT_INLINE uint32_t layout_child_at(const struct layout_node *nodes,
                                       const struct layout_node *node, uint64_t position)
{
    uint32_t low = node->first_child;
    for (uint32_t count = node->children; count > 1; count -= count / 2) {
        low += nodes[low + count / 2].start <= position ? count / 2 : 0;
    }
    return low;
}

struct layout_place {
    uint64_t offset; /* modulo 2^64, since it may be negative */
    uint64_t run;    /* bytes from there that are known to be contiguous */
};

LAYOUT_INLINE struct layout_place layout_locate(const struct layout_node *nodes, uint32_t root,
                                                uint64_t position)
{
    struct layout_place place = {0, 0};
    for (const struct layout_node *node = &nodes[root];;) {
        uint64_t item = position / node->item_size;
        position -= item * node->item_size;
        place.offset += (uint64_t)node->offset + item * (uint64_t)node->stride;
        if (!node->children) {
            place.offset += position;
            place.run = node->item_size - position;
            return place;
        }
        node = &nodes[layout_child_at(nodes, node, position)];
        position -= node->start;
    }
}

#endif
