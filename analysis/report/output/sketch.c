#include "analysis/report/output/sketch.h"

#include "analysis/memory.h"

#include <stdlib.h>

/* Together these keep the timeline's part of the page below 6 MB. */
#define MOST_LANES 4096
#define MOST_SPANS 50000
#define MOST_ARROWS 20000
#define MOST_BINS (1 << 18)
#define MOST_BINS_PER_LANE 8192

static void add_lane(void *data, const struct lane *lane, size_t lane_count)
{
    struct sketch *sketch = data;
    sketch->lanes_seen = lane_count;
    if (lane->number < MOST_LANES) {
        need_memory(ARRAY_PUSH(&sketch->lanes, *lane));
    }
}

static void widen_bins(struct sketch *sketch)
{
    for (size_t lane = 0; lane < sketch->lanes.count; lane++) {
        struct bin *bins = &sketch->bins[lane * sketch->bins_per_lane];
        for (size_t i = 1; i < sketch->bins_used; i++) {
            for (size_t activity = 0; activity < ACTIVITIES_PER_LANE; activity++) {
                bins[i / 2].time[activity] += bins[i].time[activity];
            }
            bins[i] = (struct bin){0};
        }
    }
    sketch->bins_used = (sketch->bins_used + 1) / 2;
    sketch->bin_shift++;
}

static void add_to_bins(struct sketch *sketch, const struct span *span)
{
    uint64_t start = excess(span->start, sketch->from);
    uint64_t end = excess(span->end < sketch->to ? span->end : sketch->to, sketch->from);
    if (span->activity == ACTIVITY_RANGE || end <= start) {
        return;
    }
    while ((end - 1) >> sketch->bin_shift >= sketch->bins_per_lane) {
        widen_bins(sketch);
    }
    struct bin *bins = &sketch->bins[span->lane->number * sketch->bins_per_lane];
    size_t i = start >> sketch->bin_shift;
    for (; start < end; i++) {
        uint64_t edge = (uint64_t)(i + 1) << sketch->bin_shift;
        edge = edge < end ? edge : end;
        bins[i].time[span->activity % ACTIVITIES_PER_LANE] += edge - start;
        start = edge;
    }
    sketch->bins_used += excess(i, sketch->bins_used);
}

static void drop_short_spans(struct sketch *sketch)
{
    if (sketch->bins == NULL) {
        sketch->bins_per_lane = MOST_BINS_PER_LANE;
        while (sketch->bins_per_lane * sketch->lanes.count > MOST_BINS) {
            sketch->bins_per_lane /= 2;
        }
        sketch->bins = new_zeroed(sketch->bins_per_lane * sketch->lanes.count, sizeof(struct bin));
    }
    sketch->shortest_kept += sketch->shortest_kept / 2 + 1;
    size_t kept = 0;
    for (size_t i = 0; i < sketch->spans.count; i++) {
        const struct span *span = &sketch->spans.items[i];
        if (span->end - span->start >= sketch->shortest_kept) {
            sketch->spans.items[kept++] = *span;
        } else {
            add_to_bins(sketch, span);
        }
    }
    sketch->spans.count = kept;
}

static void add_span(void *data, const struct span *span)
{
    struct sketch *sketch = data;
    if (span->lane->number >= MOST_LANES) {
        return;
    }
    sketch->spans_seen++;
    if (span->site != NULL && !span->is_setup) {
        sketch->first_call -= excess(sketch->first_call, span->start);
        sketch->last_call += excess(span->end, sketch->last_call);
    }
    if (span->end - span->start < sketch->shortest_kept) {
        add_to_bins(sketch, span);
        return;
    }
    need_memory(ARRAY_PUSH(&sketch->spans, *span));
    sketch->spans.items[sketch->spans.count - 1].lane = &sketch->lanes.items[span->lane->number];
    while (sketch->spans.count > MOST_SPANS) {
        drop_short_spans(sketch);
    }
}

/* Every nth arrow would be the same rank's in a program that repeats itself. */
static bool is_in_sample(const struct sketch *sketch, const struct arrow *arrow)
{
    return key_of(arrow->sent, arrow->received, arrow->from->number, arrow->to->number) %
               sketch->arrow_stride ==
           0;
}

static void add_arrow(void *data, const struct arrow *arrow)
{
    struct sketch *sketch = data;
    if (arrow->from->number >= MOST_LANES || arrow->to->number >= MOST_LANES) {
        return;
    }
    sketch->arrows_seen++;
    if (!is_in_sample(sketch, arrow)) {
        return;
    }
    struct arrow copy = *arrow;
    copy.from = &sketch->lanes.items[arrow->from->number];
    copy.to = &sketch->lanes.items[arrow->to->number];
    need_memory(ARRAY_PUSH(&sketch->arrows, copy));
    if (sketch->arrows.count > MOST_ARROWS) {
        sketch->arrow_stride *= 2;
        size_t kept = 0;
        for (size_t i = 0; i < sketch->arrows.count; i++) {
            if (is_in_sample(sketch, &sketch->arrows.items[i])) {
                sketch->arrows.items[kept++] = sketch->arrows.items[i];
            }
        }
        sketch->arrows.count = kept;
    }
}

struct view sketch_begin(struct sketch *sketch, uint64_t from, uint64_t to)
{
    *sketch = (struct sketch){.from = from, .to = to, .arrow_stride = 1, .first_call = UINT64_MAX};
    return (struct view){sketch, add_lane, add_span, add_arrow};
}

void sketch_free(struct sketch *sketch)
{
    free(sketch->lanes.items);
    free(sketch->spans.items);
    free(sketch->bins);
    free(sketch->arrows.items);
}
