/* Two runs side by side. Times are means over a run's ranks, so that jobs of two sizes compare. */
#ifndef ANALYSIS_DIFF_DIFF_H
#define ANALYSIS_DIFF_DIFF_H

#include "analysis/report/report.h"

enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT
};

struct compared_run {
    const char *path;
    int ranks;
    uint64_t time;
    bool has_gaps;
    bool is_partial;
    bool has_timeline; /* of all its calls, which gives phases and the time before each line */
};

struct compared_figures {
    bool is_there;
    uint32_t line;
    uint64_t count;
    uint64_t in_mpi;
    uint64_t outside;
};

/* A source line, or a phase, whose name is in `site.call`. */
struct compared_row {
    struct site site;
    struct compared_figures of[SIDE_COUNT];
};

typedef ARRAY_OF(struct compared_row) compared_rows;

struct diff {
    struct compared_run runs[SIDE_COUNT];
    compared_rows lines; /* both tables have the largest change first */
    compared_rows phases;
};

/* False after one line with the cause. It must be freed either way. */
bool diff_make(struct diff *diff, const char *before, const char *after);
void diff_free(struct diff *diff);

/* Whether the second run is slower by more than that many percent. */
bool diff_is_slower(const struct diff *diff, double threshold);

static inline uint64_t compared_time(const struct compared_row *row, enum side side)
{
    return row->of[side].in_mpi + row->of[side].outside;
}

static inline bool diff_has_timelines(const struct diff *diff)
{
    return diff->runs[BEFORE].has_timeline && diff->runs[AFTER].has_timeline;
}

#endif
