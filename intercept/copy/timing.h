/* Times the work on one of the layer's streams with CUDA events. All of this runs with
 * the context entered. A failure here loses a timing, never the work. */
#ifndef INTERCEPT_COPY_TIMING_H
#define INTERCEPT_COPY_TIMING_H

#include "common/array.h"
#include "intercept/cuda/context.h"
#include "trace/gpu_recorder.h"

struct timed_work {
    CUevent start;
    CUevent end;
    struct trace_gpu_span span;
};

/* All zeros is a new one. */
struct timer {
    ARRAY_OF(struct timed_work) slots; /* their events are used again and again */
    size_t pending;
    bool begun;
    uint64_t first_queued;
    CUevent anchor; /* has happened, at anchor_time unless that is 0 */
    uint64_t anchor_time;
    uint32_t trace_stream;
    unsigned trace_generation;
};

void timer_begin(struct timer *timer, CUstream stream);
void timer_end(struct timer *timer, CUstream stream, enum trace_gpu_work work, uint64_t bytes);

/* The stream has just been waited for: hands what was timed to the trace, or drops it if the wait
 * failed. */
void timer_report(struct timer *timer, const struct gpu_context *context, bool finished);

#endif
