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
    bool has_start; /* or else it starts when it is queued, or when the work before it ends */
    uint64_t queued;
    struct trace_gpu_span span;
};

struct timed_batch {
    ARRAY_OF(struct timed_work) slots; /* their events are used again and again */
    size_t count;
    uint64_t last_queued;
    uint64_t ended;
};

/* All zeros is a new one. */
struct timer {
    struct timed_batch open;
    struct timed_batch unread; /* its work has ended */
    bool begun;
    CUevent anchor; /* has happened, at anchor_time unless that is 0 */
    uint64_t anchor_time;
    uint64_t last_start; /* when an event was last put before a batch */
    uint32_t trace_stream;
    unsigned trace_generation;
};

/* `may_be_delayed`: the GPU may take long to begin that work, even on an idle stream. */
void timer_begin(struct timer *timer, CUstream stream, bool may_be_delayed);
void timer_end(struct timer *timer, CUstream stream, enum trace_gpu_work work, uint64_t bytes);

/* The work has just been waited for. Its events are left to be read later, when nobody waits for
 * that; they are dropped if the wait failed. */
void timer_close(struct timer *timer, const struct gpu_context *context, bool finished);

/* Hands the work before the last timer_close to the trace. */
void timer_report(struct timer *timer, const struct gpu_context *context);

/* The same, unless that would have to wait for a closing event. */
void timer_report_if_ready(struct timer *timer, const struct gpu_context *context);

#endif
