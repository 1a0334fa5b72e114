#include "intercept/copy/timing.h"

#include "common/log.h"
#include "intercept/copy/copy.h"
#include "trace/recorder.h"

static atomic_uint generation = 1;

void copy_renew_trace_streams(void)
{
    generation++;
}

static bool usable(CUresult result)
{
    if (result != CUDA_SUCCESS) {
        LOG_WARNING_ONCE("cannot time a copy (%s): the trace will lack some",
                         driver_error_name(result));
    }
    return result == CUDA_SUCCESS;
}

static bool record(CUevent *event, CUstream stream)
{
    return (*event || usable(driver.cuEventCreate(event, CU_EVENT_DEFAULT))) &&
           usable(driver.cuEventRecord(*event, stream));
}

void timer_begin(struct timer *timer, CUstream stream)
{
    timer->begun = false;
    if (!trace_wants_gpu_times() || (timer->pending == timer->slots.count &&
                                     !ARRAY_PUSH(&timer->slots, (struct timed_work){0}))) {
        return;
    }
    if (timer->pending == 0) {
        timer->first_queued = trace_clock();
    }
    timer->begun = record(&timer->slots.items[timer->pending].start, stream);
}

void timer_end(struct timer *timer, CUstream stream, enum trace_gpu_work work, uint64_t bytes)
{
    if (!timer->begun) {
        return;
    }
    struct timed_work *timed = &timer->slots.items[timer->pending];
    timed->span = (struct trace_gpu_span){.work = work, .bytes = bytes};
    timer->pending += record(&timed->end, stream);
}

static bool measure(CUevent from, CUevent to, uint64_t *nanoseconds)
{
    float milliseconds = 0;
    bool known = from == to || usable(driver.cuEventElapsedTime(&milliseconds, from, to));
    *nanoseconds = milliseconds > 0 ? (uint64_t)((double)milliseconds * 1e6) : 0;
    return known;
}

/* When the first event happened. It was not before it was queued, and the last one was not after
 * the wait ended. Within those bounds the previous batch's first event decides, so the estimate
 * keeps the tightest bounds seen, and neither drift nor a float's rounding can build up. */
static uint64_t place_batch(const struct timer *timer, uint64_t length, uint64_t now)
{
    uint64_t start = 0;
    if (timer->anchor_time && measure(timer->anchor, timer->slots.items[0].start, &start)) {
        start += timer->anchor_time;
    }
    start = start + length > now ? now - length : start;
    return start < timer->first_queued ? timer->first_queued : start;
}

static uint32_t trace_stream_of(struct timer *timer, const struct gpu_context *context)
{
    if (timer->trace_generation != generation) {
        static atomic_uint_fast64_t streams_named;
        timer->trace_generation = generation;
        timer->trace_stream = trace_define_stream(&(struct trace_stream){.context = context->id,
                                                                         .stream = ++streams_named,
                                                                         .device = context->device,
                                                                         .is_layers = true});
    }
    return timer->trace_stream;
}

void timer_report(struct timer *timer, const struct gpu_context *context, bool finished)
{
    size_t count = timer->pending;
    timer->pending = 0;
    if (!count || !finished) {
        return;
    }
    uint64_t now = trace_clock();
    struct timed_work *timed = timer->slots.items;
    CUevent first = timed[0].start;
    for (size_t i = 0; i < count; i++) {
        if (!measure(first, timed[i].start, &timed[i].span.start) ||
            !measure(first, timed[i].end, &timed[i].span.end)) {
            return;
        }
    }
    uint64_t origin = place_batch(timer, timed[count - 1].span.end, now);
    for (size_t i = 0; i < count; i++) {
        struct trace_gpu_span *span = &timed[i].span;
        span->stream = trace_stream_of(timer, context);
        span->start = origin + span->start < now ? origin + span->start : now;
        span->end = origin + span->end < now ? origin + span->end : now;
        trace_gpu_span(span);
    }
    timed[0].start = timer->anchor;
    timer->anchor = first;
    timer->anchor_time = origin;
}
