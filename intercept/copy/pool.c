/* Hands out the pinned range as bounces. A block that comes back waits in the list of its size
 * class; when a request finds nothing that fits, all idle blocks are merged before more is pinned.
 */
#include "intercept/copy/pool.h"

#include "intercept/copy/pinned.h"

#include <stdlib.h>

enum {
    SMALLEST = 256, /* also every block's alignment */
    CLASSES_PER_DOUBLING = 4,
    CLASS_COUNT = 64 * CLASSES_PER_DOUBLING,
    NEVER_SPLIT_UP_TO = 128 << 10 /* such a block lies in one registration, and is one copy */
};

struct block {
    struct bounce bounce;
    struct block *above;     /* the neighbour at the next address */
    struct block *next_idle; /* in its class, or among the spare blocks */
    unsigned size_class;
    bool taken;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *lowest;
static struct block *highest;
static struct block *classes[CLASS_COUNT];
static struct block *spare; /* idle and of no class, by rising address */
static bool worth_merging;

static unsigned round_to_class(size_t *size)
{
    if (*size <= (size_t)SMALLEST * CLASSES_PER_DOUBLING) {
        unsigned steps = *size ? (unsigned)((*size - 1) / SMALLEST) : 0;
        *size = (size_t)(steps + 1) * SMALLEST;
        return steps;
    }
    unsigned shift = 61 - (unsigned)__builtin_clzl(*size - 1);
    size_t steps = (*size - 1) >> shift; /* 4 to 7 */
    *size = (steps + 1) << shift;
    return shift * CLASSES_PER_DOUBLING + (unsigned)steps;
}

/* Cuts a spare block down to `size`; the rest follows it in the list. */
static bool split(struct block *block, size_t size)
{
    if (size == block->bounce.size) {
        return true;
    }
    struct block *rest = malloc(sizeof *rest);
    if (!rest) {
        return false;
    }
    *rest = *block;
    rest->bounce.bytes += size;
    rest->bounce.size -= size;
    block->bounce.size = size;
    block->above = block->next_idle = rest;
    highest = highest == block ? rest : highest;
    return true;
}

static struct block *carve(size_t size)
{
    for (struct block **link = &spare; *link; link = &(*link)->next_idle) {
        struct block *block = *link;
        if (block->bounce.size < size) {
            continue;
        }
        size_t run = pinned_run_length(block->bounce.bytes);
        if (size <= NEVER_SPLIT_UP_TO && run < size) {
            split(block, run);
        } else if (split(block, size)) {
            *link = block->next_idle;
            return block;
        }
    }
    return NULL;
}

static void merge_idle_blocks(void)
{
    for (size_t i = 0; i < CLASS_COUNT; i++) {
        classes[i] = NULL;
    }
    struct block **link = &spare;
    for (struct block *block = lowest; block; block = block->above) {
        highest = block;
        if (block->taken) {
            continue;
        }
        while (block->above && !block->above->taken) {
            struct block *absorbed = block->above;
            block->bounce.size += absorbed->bounce.size;
            block->above = absorbed->above;
            free(absorbed);
        }
        *link = block;
        link = &block->next_idle;
    }
    *link = NULL;
    worth_merging = false;
}

static bool grow(struct gpu_context *near, size_t size)
{
    size_t idle_at_top = highest && !highest->taken ? highest->bounce.size : 0;
    struct block *block = calloc(1, sizeof *block);
    if (!block) {
        return false;
    }
    size_t wanted = idle_at_top < size ? size - idle_at_top : size;
    block->bounce.bytes = pinned_grow(near, wanted, &block->bounce.size);
    if (!block->bounce.bytes) {
        free(block);
        return false;
    }
    block->bounce.pinned = true;
    *(highest ? &highest->above : &lowest) = block;
    merge_idle_blocks();
    return true;
}

static struct block *find_block(struct gpu_context *near, size_t size, unsigned size_class)
{
    struct block *block = classes[size_class];
    if (block) {
        classes[size_class] = block->next_idle;
        return block;
    }
    block = carve(size);
    if (!block && worth_merging) {
        merge_idle_blocks();
        block = carve(size);
    }
    return block || !near || !grow(near, size) ? block : carve(size);
}

struct bounce *bounce_take(struct memory near, size_t size)
{
    if (size > SIZE_MAX / 4) {
        return bounce_take_pageable(size);
    }
    size_t rounded = size;
    unsigned size_class = round_to_class(&rounded);
    pthread_mutex_lock(&lock);
    struct block *block = find_block(near.context, rounded, size_class);
    if (block) {
        block->taken = true;
        block->size_class = size_class;
    }
    pthread_mutex_unlock(&lock);
    return block ? &block->bounce : bounce_take_pageable(size);
}

void bounce_give(struct bounce *bounce)
{
    if (!bounce || !bounce->pinned) {
        free(bounce);
        return;
    }
    struct block *block = (struct block *)bounce;
    pthread_mutex_lock(&lock);
    block->taken = false;
    block->next_idle = classes[block->size_class];
    classes[block->size_class] = block;
    worth_merging = true;
    pthread_mutex_unlock(&lock);
}
