/* How a thread spent a stretch of time. The cost does not grow with the stretch's length. */
#ifndef ANALYSIS_REPORT_HISTORY_PROFILE_H
#define ANALYSIS_REPORT_HISTORY_PROFILE_H

#include "analysis/report/history/history.h"

/* Times without waits, by the sites' numbers. */
struct profile {
    struct site_time *times;
    ARRAY_OF(struct share *) shares; /* whose times are not zero */
    uint64_t waiting;
    uint32_t first_call; /* those that lie in the stretch, wholly or in part */
    uint32_t end_call;
};

/* Running totals, which are made when a thread first has a long stretch. */
struct profiler {
    const struct history *history;
    struct site_time **totals; /* by thread */
};

struct profiler profiler_new(const struct history *history);
void profiler_free(struct profiler *profiler);

struct profile profile_new(const struct history *history);
void profile_free(struct profile *profile);

/* Replaces what the profile held. */
void profile_take(struct profile *profile, struct profiler *profiler, uint32_t thread,
                  uint64_t from, uint64_t to);

/* The part of a call's wait that lies in a stretch. */
uint64_t wait_within(const struct past_call *call, uint64_t from, uint64_t to);

#endif
