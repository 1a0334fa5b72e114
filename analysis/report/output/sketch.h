/* A timeline of bounded size, for the page. It is exact while it fits. Beyond that it keeps the
 * longest spans and a sample of the arrows, and the other spans become shares of equal bins. */
#ifndef ANALYSIS_REPORT_OUTPUT_SKETCH_H
#define ANALYSIS_REPORT_OUTPUT_SKETCH_H

#include "analysis/report/views.h"

/* The nanoseconds of each activity. */
struct bin {
    uint64_t time[ACTIVITIES_PER_LANE];
};

struct sketch {
    uint64_t from; /* where the bins begin */
    uint64_t to;
    ARRAY_OF(struct lane) lanes; /* spans and arrows point to these */
    size_t lanes_seen;

    ARRAY_OF(struct span) spans;
    uint64_t spans_seen;
    uint64_t shortest_kept;
    struct bin *bins; /* lane by lane; null while every span is kept */
    size_t bins_per_lane;
    size_t bins_used;
    unsigned bin_shift; /* a bin is 2 to this power nanoseconds wide */

    ARRAY_OF(struct arrow) arrows;
    uint64_t arrows_seen;
    uint64_t arrow_stride; /* about one in so many is kept */

    uint64_t first_call; /* the stretch between MPI_Init and MPI_Finalize */
    uint64_t last_call;
};

struct view sketch_begin(struct sketch *sketch, uint64_t from, uint64_t to);
void sketch_free(struct sketch *sketch);

#endif
