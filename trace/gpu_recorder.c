#include "trace/gpu_recorder.h"

#include "trace/clock.h"
#include "trace/gpu_stream.h"
#include "trace/journal/files.h"
#include "trace/sites.h"
#include "trace/threads.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define DEEPEST_RANGE 64

static pthread_mutex_t spans_lock = PTHREAD_MUTEX_INITIALIZER;
static struct stream spans;
static atomic_bool spans_are_open;

bool trace_wants_gpu_times(void)
{
    return atomic_load_explicit(&policy.keeps_timeline, memory_order_relaxed);
}

void trace_define_gpu(int device, const char uuid[TRACE_UUID_SIZE], enum mps mps)
{
    if (trace_is_on) {
        journal_define_once(DEFINE_GPU, (uint64_t[4]){(uint64_t)device, mps}, uuid,
                            TRACE_UUID_SIZE);
    }
}

uint32_t trace_define_stream(const struct trace_stream *stream)
{
    uint64_t values[4] = {stream->context, stream->stream, (uint64_t)stream->device,
                          stream->is_layers};
    return trace_is_on ? journal_define_once(DEFINE_STREAM, values, NULL, 0) : TRACE_NO_ID;
}

static uint32_t define_text(const char *text)
{
    return text == NULL ? TRACE_NO_ID
                        : journal_define_once(DEFINE_TEXT, NULL, text, strlen(text) + 1);
}

void trace_gpu_span(const struct trace_gpu_span *span)
{
    if (!trace_is_on || span->stream == TRACE_NO_ID || !policy_covers(span->start)) {
        return;
    }
    uint64_t what = pack_halves(define_text(span->name), span->work);
    struct clock_point now = clock_now();
    uint64_t start = clock_tick_at(now, span->start);
    uint64_t end = clock_tick_at(now, span->end);
    pthread_mutex_lock(&spans_lock);
    if (!spans_are_open) {
        snprintf(spans.name, sizeof spans.name, JOURNAL_GPU_FILE, journal_rank());
        spans_are_open = stream_open(&spans);
    }
    if (spans_are_open) {
        stream_append(&spans, RECORD_GPU_SPAN, span->stream, WORDS(start, end, span->bytes, what));
    }
    pthread_mutex_unlock(&spans_lock);
}

void gpu_stream_stop(void)
{
    stream_close(&spans);
    spans_are_open = false;
}

bool trace_is_inside_call(void)
{
    return this_thread != NULL && this_thread->call != NULL;
}

/* What happens inside an MPI call is the MPI's doing, not the program's. */
static struct thread_recorder *outside_mpi(void)
{
    struct thread_recorder *self = trace_is_on ? thread_recorder() : NULL;
    return self != NULL && self->call == NULL ? self : NULL;
}

void trace_range_push(const char *name)
{
    struct thread_recorder *self = outside_mpi();
    if (self == NULL || self->range_depth++ >= DEEPEST_RANGE) {
        return;
    }
    self->recorded_ranges = self->recorded_ranges << 1 | trace_wants_gpu_times();
    if ((self->recorded_ranges & 1) != 0) {
        uint32_t text = define_text(name != NULL ? name : "");
        thread_append(self, RECORD_RANGE_PUSH, text, WORDS(clock_tick()));
    }
}

void trace_range_pop(void)
{
    struct thread_recorder *self = outside_mpi();
    if (self == NULL || self->range_depth == 0 || --self->range_depth >= DEEPEST_RANGE) {
        return;
    }
    if ((self->recorded_ranges & 1) != 0) {
        thread_append(self, RECORD_RANGE_POP, 0, WORDS(clock_tick()));
    }
    self->recorded_ranges >>= 1;
}

void trace_gpu_wait(const char *function, uint64_t since)
{
    struct thread_recorder *self = trace_wants_gpu_times() ? outside_mpi() : NULL;
    if (self != NULL) {
        struct clock_point now = clock_now();
        thread_append(self, RECORD_GPU_WAIT, define_text(function),
                      WORDS(clock_tick_at(now, since), now.tick));
    }
}

void trace_cuda_failure(const char *function, const char *error)
{
    struct thread_recorder *self = trace_wants_gpu_times() ? outside_mpi() : NULL;
    if (self != NULL) {
        uint64_t texts = pack_halves(define_text(function), define_text(error));
        uint32_t site = site_of_cuda_call(__builtin_return_address(0));
        thread_append(self, RECORD_CUDA_FAILURE, site, WORDS(clock_tick(), texts));
    }
}
