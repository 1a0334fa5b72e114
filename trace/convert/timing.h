/* From a rank's ticks to its nanoseconds, and from those to rank 0's. */
#ifndef TRACE_CONVERT_TIMING_H
#define TRACE_CONVERT_TIMING_H

#include "trace/clock.h"

/* Equal on the ranks that share a clock, but for the last field. */
struct timing {
    struct clock_point start;
    struct clock_point end;
    double nanoseconds_per_tick;
    uint64_t closing_time; /* for whatever was left open */
};

static inline uint64_t timing_duration(const struct timing *timing, uint64_t ticks)
{
    /* Through signed numbers, which take one instruction to convert. */
    double duration = (double)(int64_t)ticks * timing->nanoseconds_per_tick;
    return ticks <= INT64_MAX && duration < (double)(INT64_MAX / 4) ? (uint64_t)(int64_t)duration
                                                                    : 0;
}

static inline uint64_t timing_time(const struct timing *timing, uint64_t tick)
{
    uint64_t origin = timing->start.nanoseconds;
    if (tick >= timing->start.tick) {
        return origin + timing_duration(timing, tick - timing->start.tick);
    }
    uint64_t before = timing_duration(timing, timing->start.tick - tick);
    return before < origin ? origin - before : 0;
}

struct timing timing_between(struct clock_point start, struct clock_point end);

/* For a job that did not finish: its offsets are taken to have stayed as they were. */
struct timing timing_at_rate(struct clock_point start, uint64_t ticks, uint64_t nanoseconds);

/* What an OTF2 reader makes of a time, to within a nanosecond. */
uint64_t timing_corrected(const struct timing *timing, uint64_t time);

/* For the ticks in a file's header, which has no check. */
bool timing_is_plausible(const struct timing *timing, uint64_t tick);

#endif
