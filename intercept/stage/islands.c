#include "intercept/stage/islands.h"

#include "common/array.h"
#include "intercept/cuda/layout/box.h"
#include "intercept/stage/errors.h"

#include <stdlib.h>

enum {
    SAMPLES_PER_AXIS = 4,
    FEW_ISLANDS = 32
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
    for (uint64_t i = 0; i < box.slices.count; i = next_sample(i, box.slices.count)) {
        for (uint64_t j = 0; j < box.rows.count; j = next_sample(j, box.rows.count)) {
            uint64_t first =
                box.address + i * (uint64_t)box.slices.stride + j * (uint64_t)box.rows.stride;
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

static struct islands *find_islands(const struct datatype *type)
{
    run_list runs = {0};
    struct islands *islands = NULL;
    struct stretch element = datatype_stretch(type, NULL, 0, (uint64_t)type->facts.size);
    if (layout_visit_boxes(&element, add_box, &runs) && runs.count > 0) {
        qsort(runs.items, runs.count, sizeof *runs.items, compare_runs);
        merge(&runs, NARROW_GAP);
        if (runs.count > FEW_ISLANDS) {
            merge(&runs, WIDE_GAP);
        }
        islands = malloc(sizeof *islands + 2 * runs.count * sizeof *islands->ends);
    }
    if (islands == NULL) {
        error_out_of_memory();
    } else {
        islands->count = 0;
        for (size_t i = 0; i < runs.count; i++) {
            islands->ends[islands->count++] = runs.items[i].first;
            islands->ends[islands->count++] = runs.items[i].last;
        }
    }
    free(runs.items);
    return islands;
}

const struct islands *islands_of(struct datatype *type)
{
    if (type->islands == NULL) {
        struct islands *found = find_islands(type);
        struct islands *none = NULL;
        if (!atomic_compare_exchange_strong(&type->islands, &none, found)) {
            free(found);
        }
    }
    return type->islands;
}
