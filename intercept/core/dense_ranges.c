#include "intercept/core/dense_ranges.h"

#include "common/array.h"
#include "intercept/core/errors.h"
#include "intercept/layout/box.h"

#include <stdlib.h>

enum {
    SAMPLES_PER_AXIS = 4,
    FEW_RANGES = 32
};

struct run {
    int64_t first;
    int64_t last;
};

typedef ARRAY_OF(struct run) run_list;

/* The first few, and the last. Members of different kinds do not lie evenly apart for longer. */
static uint64_t next_sample(uint64_t index, uint64_t count)
{
    return index + 1 < SAMPLES_PER_AXIS || index + 1 == count ? index + 1 : count - 1;
}

static bool add_box(struct box box, void *runs)
{
    for (uint64_t i = 0; i < box.planes.count; i = next_sample(i, box.planes.count)) {
        for (uint64_t j = 0; j < box.rows.count; j = next_sample(j, box.rows.count)) {
            uint64_t first =
                box.address + i * (uint64_t)box.planes.stride + j * (uint64_t)box.rows.stride;
            if (!ARRAY_PUSH((run_list *)runs,
                            (struct run){(int64_t)first, (int64_t)(first + box.width - 1)})) {
                return false;
            }
        }
    }
    return true;
}

static int compare_runs(const void *a, const void *b)
{
    int64_t first = ((const struct run *)a)->first;
    int64_t second = ((const struct run *)b)->first;
    return (first > second) - (first < second);
}

static void merge(run_list *runs, int64_t gap)
{
    size_t kept = 0;
    for (size_t i = 0; i < runs->count; i++) {
        struct run run = runs->items[i];
        if (kept == 0 || run.first - runs->items[kept - 1].last > gap) {
            runs->items[kept++] = run;
        } else if (run.last > runs->items[kept - 1].last) {
            runs->items[kept - 1].last = run.last;
        }
    }
    runs->count = kept;
}

static struct dense_ranges *find_ranges(const struct datatype *type)
{
    run_list runs = {0};
    struct dense_ranges *ranges = NULL;
    struct slice element = datatype_slice(type, NULL, 0, (uint64_t)type->facts.size);
    if (layout_visit_boxes(&element, add_box, &runs) && runs.count > 0) {
        qsort(runs.items, runs.count, sizeof *runs.items, compare_runs);
        merge(&runs, NARROW_GAP);
        if (runs.count > FEW_RANGES) {
            merge(&runs, WIDE_GAP);
        }
        ranges = malloc(sizeof *ranges + 2 * runs.count * sizeof *ranges->ends);
    }
    if (ranges == NULL) {
        error_out_of_memory();
    } else {
        ranges->count = 0;
        for (size_t i = 0; i < runs.count; i++) {
            ranges->ends[ranges->count++] = runs.items[i].first;
            ranges->ends[ranges->count++] = runs.items[i].last;
        }
    }
    free(runs.items);
    return ranges;
}

const struct dense_ranges *dense_ranges_of(struct datatype *type)
{
    if (type->ranges == NULL) {
        struct dense_ranges *found = find_ranges(type);
        struct dense_ranges *none = NULL;
        if (!atomic_compare_exchange_strong(&type->ranges, &none, found)) {
            free(found);
        }
    }
    return type->ranges;
}
