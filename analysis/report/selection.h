/* The part of a trace that a report covers. */
#ifndef ANALYSIS_REPORT_SELECTION_H
#define ANALYSIS_REPORT_SELECTION_H

#include "common/smaller.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct selection {
    uint64_t from;
    uint64_t to;
    const char *phase; /* or null */
};

#define SELECT_ALL ((struct selection){0, UINT64_MAX, NULL})

static inline bool selection_is_all(const struct selection *selection)
{
    return selection->from == 0 && selection->to == UINT64_MAX && selection->phase == NULL;
}

/* These two leave the phase to the caller. */
static inline uint64_t selection_overlap(const struct selection *selection, uint64_t start,
                                         uint64_t end)
{
    start = larger(start, selection->from);
    end = smaller(end, selection->to);
    return end > start ? end - start : 0;
}

static inline bool selection_meets(const struct selection *selection, uint64_t start, uint64_t end)
{
    return start < selection->to && (end > selection->from || start >= selection->from);
}

#endif
