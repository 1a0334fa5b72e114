#include "intercept/onesided/regions.h"

#include <search.h>
#include <stdlib.h>

static bool holds(const struct region *region, uint64_t address)
{
    return region != NULL && address - region->start < region->size;
}

/* Regions that overlap are equal. */
static int compare(const void *one, const void *other)
{
    const struct region *a = one;
    const struct region *b = other;
    if (holds(a, b->start) || holds(b, a->start)) {
        return 0;
    }
    return a->start < b->start ? -1 : 1;
}

static const struct region *find_in_tree(const struct regions *regions, const struct region *range)
{
    const struct region *const *node = tfind(range, &regions->by_address, compare);
    return node != NULL ? *node : NULL;
}

static const struct region *find_overlap(const struct regions *regions, const struct region *range)
{
    const struct region *found = find_in_tree(regions, range);
    if (found == NULL && regions->overlapping > 0) {
        size_t cursor = 0;
        do {
            found = map_next(&regions->by_start, &cursor);
        } while (found != NULL && compare(found, range) != 0);
    }
    return found;
}

bool regions_overlap(const struct regions *regions, const struct region *region)
{
    return find_overlap(regions, region) != NULL;
}

/* The context's entry, or else a free one. Null if there is neither. */
static struct context_share *share_of(struct regions *regions, struct memory memory)
{
    struct context_share *unused = NULL;
    for (size_t i = 0; i < regions->contexts.count; i++) {
        struct context_share *share = &regions->contexts.items[i];
        if (share->regions == 0) {
            unused = share;
        } else if (share->memory.context == memory.context) {
            return share;
        }
    }
    return unused;
}

static bool make_room_for_context(struct regions *regions, struct memory memory)
{
    return !memory_is_on_gpu(memory) || share_of(regions, memory) != NULL ||
           ARRAY_PUSH(&regions->contexts, (struct context_share){0});
}

bool regions_add(struct regions *regions, const struct region *region)
{
    regions_remove(regions, region->start);
    struct region *copy = malloc(sizeof *copy);
    if (copy == NULL || !make_room_for_context(regions, region->memory) ||
        !map_put(&regions->by_start, region->start, copy)) {
        free(copy);
        return false;
    }
    *copy = *region;
    struct region **node = tsearch(copy, &regions->by_address, compare);
    regions->overlapping += node == NULL || *node != copy;
    if (memory_is_on_gpu(region->memory)) {
        struct context_share *share = share_of(regions, region->memory);
        *share = (struct context_share){region->memory, share->regions + 1};
    }
    return true;
}

struct region regions_remove(struct regions *regions, uint64_t start)
{
    struct region *found = map_remove(&regions->by_start, start);
    if (found == NULL) {
        return (struct region){0};
    }
    if (find_in_tree(regions, found) == found) {
        tdelete(found, &regions->by_address, compare);
    } else {
        regions->overlapping--;
    }
    if (memory_is_on_gpu(found->memory)) {
        share_of(regions, found->memory)->regions--;
    }
    struct region removed = *found;
    free(found);
    return removed;
}

static void leave_to_map(void *region)
{
    (void)region;
}

void regions_clear(struct regions *regions)
{
    tdestroy(regions->by_address, leave_to_map);
    map_free_all(&regions->by_start, NULL);
    free(regions->contexts.items);
    *regions = (struct regions){0};
}

struct search {
    const struct regions *regions;
    const struct region *first;
    const struct region *last;
    bool is_mixed;
};

static const struct region *find(struct search *search, uint64_t address)
{
    if (!holds(search->last, address)) {
        search->last = find_overlap(search->regions, &(struct region){.start = address, .size = 1});
    }
    return search->last;
}

static bool are_alike(const struct region *a, const struct region *b)
{
    return a->is_mpis == b->is_mpis && a->memory.context == b->memory.context;
}

static bool locate_piece(char *start, uint64_t packed, uint64_t bytes, void *argument)
{
    (void)packed;
    struct search *search = argument;
    for (uint64_t done = 0; done < bytes;) {
        const struct region *region = find(search, (uintptr_t)start + done);
        if (region == NULL) {
            return false;
        }
        search->first = search->first != NULL ? search->first : region;
        search->is_mixed |= !are_alike(region, search->first);
        done = region->start + region->size - (uintptr_t)start;
    }
    return true;
}

enum verdict regions_locate(const struct regions *regions, const struct stretch *stretch,
                            struct memory *memory)
{
    int64_t lower;
    int64_t upper;
    if (!layout_bounds(stretch, &lower, &upper)) {
        return VERDICT_OUT_OF_RANGE;
    }
    uint64_t base = (uintptr_t)stretch->base;
    struct search search = {.regions = regions};
    search.first = find(&search, base + (uint64_t)lower);
    if (!holds(search.first, base + (uint64_t)upper - 1)) {
        /* A type of absolute addresses may reach into several regions. */
        search.first = NULL;
        if (!layout_visit_pieces(stretch, locate_piece, &search) || search.first == NULL) {
            return VERDICT_OUT_OF_RANGE;
        }
    }
    if (search.is_mixed) {
        return VERDICT_MIXED;
    }
    *memory = search.first->memory;
    return search.first->is_mpis ? VERDICT_FOR_MPI : VERDICT_DONE;
}
