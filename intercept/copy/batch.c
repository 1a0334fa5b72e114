#include "intercept/copy/lane.h"

#include "common/log.h"
#include "intercept/copy/launch.h"
#include "intercept/cuda/interpose.h"
#include "intercept/cuda/sharing.h"

#include "common/invariant.h"
#include <sched.h>
#include <stdlib.h>

enum {
    LONG_WORK = 1 << 20
};

static struct lane *take_lane(struct gpu_context *context)
{
    pthread_mutex_lock(&context->lock);
    struct lane *lane = context->idle_lanes;
    if (lane) {
        context->idle_lanes = lane->next;
    }
    pthread_mutex_unlock(&context->lock);
    if (!lane) {
        interpose_before_context_ends(copy_report_times);
        lane = calloc(1, sizeof *lane);
    }
    if (!lane) {
        log_error("no memory to keep track of a CUDA stream");
        return NULL;
    }
    lane->context = context;
    return lane;
}

static void give_lane(struct lane *lane)
{
    while (lane->borrowed.count) {
        bounce_give(lane->borrowed.items[--lane->borrowed.count]);
    }
    lane->row_count = 0;
    launch_forget(lane);
    struct gpu_context *context = lane->context;
    pthread_mutex_lock(&context->lock);
    lane->next = context->idle_lanes;
    context->idle_lanes = lane;
    pthread_mutex_unlock(&context->lock);
}

struct lane *lane_enter(struct batch *batch, struct memory memory, struct context_guard *guard)
{
    if (!context_enter(memory.context, guard)) {
        batch->failed = true;
        return NULL;
    }
    for (struct lane *lane = batch->lanes; lane; lane = lane->next) {
        if (lane->context == guard->context) {
            lane->joins = batch->joins;
            return lane;
        }
    }
    struct lane *lane = take_lane(guard->context);
    if (!lane) {
        context_leave(guard);
        batch->failed = true;
        return NULL;
    }
    lane->joins = batch->joins;
    lane->next = batch->lanes;
    batch->lanes = lane;
    return lane;
}

/* At the highest priority, so that a pack kernel overtakes the program's queued blocks. */
static CUstream create_stream(void)
{
    int lowest;
    int highest;
    CUstream stream;
    bool created =
        DRIVER_CALL(cuCtxGetStreamPriorityRange, &lowest, &highest) &&
        DRIVER_CALL(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, highest);
    return created ? stream : NULL;
}

CUstream lane_stream(struct lane *lane, enum engine engine)
{
    struct lane_stream *stream = &lane->streams[engine];
    stream->handle = stream->handle ? stream->handle : create_stream();
    return stream->handle;
}

/* A kernel may have to wait for its turn on the GPU, and a long copy for those of other ranks. */
static bool may_be_delayed(const struct lane *lane, enum engine engine, uint64_t bytes)
{
    return bytes >= LONG_WORK ||
           (engine == ENGINE_COMPUTE && !gpu_identity_of(lane_memory(lane)).is_under_mps);
}

CUstream lane_begin(struct lane *lane, enum engine engine, uint64_t bytes)
{
    struct lane_stream *stream = &lane->streams[engine];
    if (lane_stream(lane, engine) && !stream->is_joining) {
        stream->busy = true;
        timer_begin(&stream->timer, stream->handle, may_be_delayed(lane, engine, bytes));
    }
    return stream->handle;
}

void lane_end(struct lane *lane, enum engine engine, enum trace_gpu_work work, uint64_t bytes)
{
    struct lane_stream *stream = &lane->streams[engine];
    if (lane->joins) {
        stream->joined_bytes = (stream->is_joining ? stream->joined_bytes : 0) + bytes;
        stream->joined_work = work;
        stream->is_joining = true;
    } else {
        timer_end(&stream->timer, stream->handle, work, bytes);
    }
}

void batch_end_joining(struct batch *batch)
{
    batch->joins = false;
    for (struct lane *lane = batch->lanes; lane; lane = lane->next) {
        lane->joins = false;
        for (int engine = 0; engine < ENGINE_COUNT; engine++) {
            struct lane_stream *stream = &lane->streams[engine];
            struct context_guard guard;
            if (stream->is_joining && stream->timer.begun && context_enter(lane->context, &guard)) {
                lane_end(lane, engine, stream->joined_work, stream->joined_bytes);
                context_leave(&guard);
            }
            stream->is_joining = false;
        }
    }
}

/* Those of its last batch, while the GPU is at work on this one. */
static void report_times(struct lane *lane)
{
    for (int engine = 0; engine < ENGINE_COUNT; engine++) {
        timer_report_if_ready(&lane->streams[engine].timer, lane->context);
    }
}

void copy_report_times(void)
{
    for (struct gpu_context *context = context_newest(); context; context = context->next) {
        pthread_mutex_lock(&context->lock);
        for (struct lane *lane = context->idle_lanes; lane; lane = lane->next) {
            struct context_guard guard;
            if ((lane->streams[ENGINE_COPY].timer.unread.count > 0 ||
                 lane->streams[ENGINE_COMPUTE].timer.unread.count > 0) &&
                context_is_alive(context) && context_enter(context, &guard)) {
                timer_report(&lane->streams[ENGINE_COPY].timer, context);
                timer_report(&lane->streams[ENGINE_COMPUTE].timer, context);
                context_leave(&guard);
            }
        }
        pthread_mutex_unlock(&context->lock);
    }
}

static bool drain(struct lane *lane)
{
    struct context_guard guard;
    if (!context_enter(lane->context, &guard)) {
        return false;
    }
    bool drained = rows_flush(lane);
    report_times(lane);
    drained = launch_await(lane) && drained;

    /* The kernels say themselves that they are done. */
    struct lane_stream *compute = &lane->streams[ENGINE_COMPUTE];
    if (lane->launches.is_stalled || drained) {
        timer_close(&compute->timer, lane->context, !lane->launches.is_stalled);
        compute->busy = false;
    }
    for (int engine = 0; engine < ENGINE_COUNT; engine++) {
        struct lane_stream *stream = &lane->streams[engine];
        if (stream->busy) {
            bool finished = DRIVER_CALL(cuStreamSynchronize, stream->handle);
            timer_close(&stream->timer, lane->context, finished);
            stream->busy = !finished;
            drained = drained && finished;
        }
    }
    context_leave(&guard);
    return drained;
}

/* After a failed wait. The buffers are about to be reused, so no copy may still be running. */
__attribute__((cold)) static void outlast_copies(struct lane *lane)
{
    if (!context_is_alive(lane->context) || drain(lane)) {
        return;
    }
    driver_call_depth++;
    for (int engine = 0; engine < ENGINE_COUNT; engine++) {
        struct lane_stream *stream = &lane->streams[engine];
        while (stream->busy && driver.cuStreamQuery(stream->handle) == CUDA_ERROR_NOT_READY) {
            sched_yield();
        }
        timer_close(&stream->timer, lane->context, false);
    }
    driver_call_depth--;
}

bool batch_wait(struct batch *batch)
{
    INVARIANT(!batch->joins);
    bool succeeded = !batch->failed;
    while (batch->lanes) {
        struct lane *lane = batch->lanes;
        batch->lanes = lane->next;
        if (!drain(lane)) {
            succeeded = false;
            outlast_copies(lane);
        }
        give_lane(lane);
    }
    while (batch->callbacks) {
        struct callback *callback = batch->callbacks;
        batch->callbacks = callback->next;
        callback->run(callback);
    }
    batch->failed = false;
    return succeeded;
}

/* A failure is left for the wait to meet again, and to outlast. */
static bool is_busy(struct batch *batch, struct lane *lane)
{
    struct context_guard guard;
    if (!context_enter(lane->context, &guard)) {
        return false;
    }
    batch->failed |= !rows_flush(lane);
    report_times(lane);
    const struct lane_stream *copies = &lane->streams[ENGINE_COPY];
    bool busy = launch_poll(lane) == BATCH_BUSY ||
                (copies->busy && driver.cuStreamQuery(copies->handle) == CUDA_ERROR_NOT_READY);
    context_leave(&guard);
    return busy;
}

enum batch_state batch_test(struct batch *batch)
{
    for (struct lane *lane = batch->lanes; lane; lane = lane->next) {
        if (is_busy(batch, lane)) {
            return BATCH_BUSY;
        }
    }
    return batch_wait(batch) ? BATCH_DONE : BATCH_FAILED;
}
