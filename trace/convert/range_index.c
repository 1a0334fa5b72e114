#include "trace/convert/range_index.h"

#include <stdlib.h>

/* Outer ranges come before those inside them. */
static int compare_ranges(const void *one, const void *other)
{
    const struct address_range *a = one;
    const struct address_range *b = other;
    if (a->start != b->start) {
        return a->start < b->start ? -1 : 1;
    }
    if (a->end != b->end) {
        return a->end > b->end ? -1 : 1;
    }
    return (a->precedence > b->precedence) - (a->precedence < b->precedence);
}

static const struct address_range *outward_to(const struct address_range *range, uint64_t address)
{
    while (range != NULL && range->end <= address) {
        range = range->outer;
    }
    return range;
}

void range_index_sort(struct range_index *index)
{
    struct address_range *ranges = index->ranges.items;
    if (index->ranges.count > 0) {
        qsort(ranges, index->ranges.count, sizeof *ranges, compare_ranges);
    }
    for (size_t i = 0; i < index->ranges.count; i++) {
        ranges[i].outer = outward_to(i > 0 ? &ranges[i - 1] : NULL, ranges[i].start);
    }
    index->is_sorted = true;
}

const struct address_range *range_index_find(const struct range_index *index, uint64_t address)
{
    size_t begun = 0;
    for (size_t high = index->ranges.count; begun < high;) {
        size_t middle = begun + (high - begun) / 2;
        if (index->ranges.items[middle].start <= address) {
            begun = middle + 1;
        } else {
            high = middle;
        }
    }
    return begun > 0 ? outward_to(&index->ranges.items[begun - 1], address) : NULL;
}
