#include "intercept/copy/timing.h"

#include "common/log.h"
#include "intercept/copy/copy.h"
#include "trace/recorder.h"

#include <sched.h>

enum {
    FOLLOWING_NS = 2000,        /* less than any work takes to start and end */
    DRIFTLESS_NS = 1000 * 1000, /* in which the GPU's clock keeps to the CPU's */
    /* A kernel says that it is done before its closing event has happened. */
    CLOSING_TIMEOUT_NS = 100 * 1000 * 1000
};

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

/* An event before the work delays it by 2 to 5 µs, so there is one only where it tells something.
 */
void timer_begin(struct timer *timer, CUstream stream, bool may_be_delayed)
{
    struct timed_batch *batch = &timer->open;
    timer->begun = false;
    if (!trace_wants_gpu_times() || (batch->count == batch->slots.count &&
                                     !ARRAY_PUSH(&batch->slots, (struct timed_work){0}))) {
        return;
    }
    uint64_t now = trace_clock();
    struct timed_work *timed = &batch->slots.items[batch->count];
    timed->queued = now;
    if (batch->count > 0) {
        timed->has_start = may_be_delayed && now - batch->last_queued >= FOLLOWING_NS;
    } else {
        timed->has_start = may_be_delayed || now - timer->last_start >= DRIFTLESS_NS;
        timer->last_start = timed->has_start ? now : timer->last_start;
    }
    timer->begun = !timed->has_start || record(&timed->start, stream);
}

void timer_end(struct timer *timer, CUstream stream, enum trace_gpu_work work, uint64_t bytes)
{
    if (!timer->begun) {
        return;
    }
    struct timed_batch *batch = &timer->open;
    struct timed_work *timed = &batch->slots.items[batch->count];
    timed->span = (struct trace_gpu_span){.work = work, .bytes = bytes};
    batch->count += record(&timed->end, stream);
    batch->last_queued = trace_clock();
}

void timer_close(struct timer *timer, const struct gpu_context *context, bool finished)
{
    if (timer->open.count > 0 && finished) {
        timer->open.ended = trace_clock();
        timer_report(timer, context);
        struct timed_batch empty = timer->unread;
        timer->unread = timer->open;
        timer->open = empty;
    }
    timer->open.count = 0;
}

static bool measure(CUevent from, CUevent to, uint64_t *nanoseconds)
{
    float milliseconds = 0;
    uint64_t deadline = 0;
    CUresult result = CUDA_SUCCESS;
    while (from != to &&
           (result = driver.cuEventElapsedTime(&milliseconds, from, to)) == CUDA_ERROR_NOT_READY) {
        uint64_t now = trace_clock();
        deadline = deadline != 0 ? deadline : now + CLOSING_TIMEOUT_NS;
        if (now > deadline) {
            break;
        }
        sched_yield();
    }
    *nanoseconds = milliseconds > 0 ? (uint64_t)((double)milliseconds * 1e6) : 0;
    return usable(result);
}

/* When the first event happened. It was not before it was queued, and the last one was not after
 * the wait ended. Within those bounds an earlier batch's opening event decides, so the estimate
 * keeps the tightest bounds seen, and neither drift nor a float's rounding can build up. */
static uint64_t place_batch(struct timer *timer, CUevent first, uint64_t length)
{
    const struct timed_batch *batch = &timer->unread;
    uint64_t queued = batch->slots.items[0].queued;
    uint64_t start = 0;
    if (timer->anchor_time && measure(timer->anchor, first, &start)) {
        timer->anchor_time = larger(timer->anchor_time + start, queued) - start;
        start += timer->anchor_time;
    }
    start = start + length > batch->ended ? batch->ended - length : start;
    return larger(start, queued);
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

void timer_report(struct timer *timer, const struct gpu_context *context)
{
    struct timed_batch *batch = &timer->unread;
    size_t count = batch->count;
    batch->count = 0;
    if (count == 0) {
        return;
    }
    struct timed_work *timed = batch->slots.items;
    CUevent first = timed[0].has_start ? timed[0].start : timed[0].end;
    for (size_t i = 0; i < count; i++) {
        if ((timed[i].has_start && !measure(first, timed[i].start, &timed[i].span.start)) ||
            !measure(first, timed[i].end, &timed[i].span.end)) {
            return;
        }
    }
    uint64_t origin = place_batch(timer, first, timed[count - 1].span.end);
    for (size_t i = 0; i < count; i++) {
        struct trace_gpu_span *span = &timed[i].span;
        uint64_t start = timed[i].has_start ? origin + span->start : timed[i].queued;
        span->stream = trace_stream_of(timer, context);
        span->end = smaller(origin + span->end, batch->ended);
        span->start = smaller(larger(start, i > 0 ? timed[i - 1].span.end : 0), span->end);
        trace_gpu_span(span);
    }
    /* A closing event may come after the wait has ended, and would make later work too early. */
    if (timed[0].has_start) {
        timed[0].start = timer->anchor;
        timer->anchor = first;
        timer->anchor_time = origin;
    }
}

/* cuEventQuery would look for errors too, as the first cuEventElapsedTime does. */
void timer_report_if_ready(struct timer *timer, const struct gpu_context *context)
{
    const struct timed_batch *batch = &timer->unread;
    CUevent last = batch->count > 0 ? batch->slots.items[batch->count - 1].end : NULL;
    if (last && driver.cuEventElapsedTime(&(float){0}, last, last) != CUDA_ERROR_NOT_READY) {
        timer_report(timer, context);
    }
}
