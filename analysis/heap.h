/* A priority queue of pointers, the least key first. All zeros is an empty one. */
#ifndef ANALYSIS_HEAP_H
#define ANALYSIS_HEAP_H

#include "common/array.h"

#include <stdint.h>

struct heap_entry {
    uint64_t key;
    uint64_t tie; /* orders equal keys */
    void *value;
};

/* The least entry is items[0]. */
struct heap {
    struct heap_entry *items;
    size_t count;
    size_t capacity;
};

void heap_add(struct heap *heap, struct heap_entry entry);
void heap_replace_least(struct heap *heap, struct heap_entry entry);

/* Returns the value. The heap must not be empty. */
void *heap_take_least(struct heap *heap);

#endif
