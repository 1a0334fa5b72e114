#include "intercept/cuda/lane.h"

#include "common/log.h"
#include "intercept/cuda/launch.h"

#include <sched.h>
#include <stdlib.h>

static struct gpu_lane *take_lane(struct gpu_context *context)
{
    pthread_mutex_lock(&context->lock);
    struct gpu_lane *lane = context->idle_lanes;
    if (lane) {
        context->idle_lanes = lane->next;
    }
    pthread_mutex_unlock(&context->lock);
    lane = lane ? lane : calloc(1, sizeof *lane);
    if (!lane) {
        log_error("no memory to keep track of a CUDA stream");
        return NULL;
    }
    lane->context = context;
    return lane;
}

static void give_lane(struct gpu_lane *lane)
{
    while (lane->borrowed.count) {
        gpu_bounce_give(lane->borrowed.items[--lane->borrowed.count]);
    }
    lane->row_count = 0;
    launch_forget(lane);
    struct gpu_context *context = lane->context;
    pthread_mutex_lock(&context->lock);
    lane->next = context->idle_lanes;
    context->idle_lanes = lane;
    pthread_mutex_unlock(&context->lock);
}

struct gpu_lane *lane_enter(struct gpu_batch *batch, struct memory memory,
                            struct context_visit *visit)
{
    if (!context_enter(memory.context, visit)) {
        batch->failed = true;
        return NULL;
    }
    for (struct gpu_lane *lane = batch->lanes; lane; lane = lane->next) {
        if (lane->context == visit->context) {
            lane->joins = batch->joins;
            return lane;
        }
    }
    struct gpu_lane *lane = take_lane(visit->context);
    if (!lane) {
        context_leave(visit);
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

CUstream lane_stream(struct gpu_lane *lane, enum engine engine)
{
    struct lane_stream *stream = &lane->streams[engine];
    stream->handle = stream->handle ? stream->handle : create_stream();
    return stream->handle;
}

CUstream lane_begin(struct gpu_lane *lane, enum engine engine)
{
    struct lane_stream *stream = &lane->streams[engine];
    if (lane_stream(lane, engine) && !stream->is_joining) {
        stream->busy = true;
        timer_begin(&stream->timer, stream->handle);
    }
    return stream->handle;
}

void lane_end(struct gpu_lane *lane, enum engine engine, enum trace_gpu_work work, uint64_t bytes)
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

void gpu_end_joining(struct gpu_batch *batch)
{
    batch->joins = false;
    for (struct gpu_lane *lane = batch->lanes; lane; lane = lane->next) {
        lane->joins = false;
        for (int engine = 0; engine < ENGINE_COUNT; engine++) {
            struct lane_stream *stream = &lane->streams[engine];
            struct context_visit visit;
            if (stream->is_joining && stream->timer.begun && context_enter(lane->context, &visit)) {
                lane_end(lane, engine, stream->joined_work, stream->joined_bytes);
                context_leave(&visit);
            }
            stream->is_joining = false;
        }
    }
}

static bool drain(struct gpu_lane *lane)
{
    struct context_visit visit;
    if (!context_enter(lane->context, &visit)) {
        return false;
    }
    bool drained = rows_flush(lane);
    drained = launch_await(lane) && drained;
    /* The kernels have said that they are done, so only their events would need the stream. */
    struct lane_stream *compute = &lane->streams[ENGINE_COMPUTE];
    if (lane->launches.is_stalled || (drained && compute->timer.pending == 0)) {
        timer_report(&compute->timer, lane->context, false);
        compute->busy = false;
    }
    for (int engine = 0; engine < ENGINE_COUNT; engine++) {
        struct lane_stream *stream = &lane->streams[engine];
        if (stream->busy) {
            bool finished = DRIVER_CALL(cuStreamSynchronize, stream->handle);
            timer_report(&stream->timer, lane->context, finished);
            stream->busy = !finished;
            drained = drained && finished;
        }
    }
    context_leave(&visit);
    return drained;
}

/* After a failed wait. The buffers are about to be reused, so no copy may still be running. */
__attribute__((cold)) static void outlast_copies(struct gpu_lane *lane)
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
        timer_report(&stream->timer, lane->context, false);
    }
    driver_call_depth--;
}

bool gpu_await(struct gpu_batch *batch)
{
    bool succeeded = !batch->failed;
    while (batch->lanes) {
        struct gpu_lane *lane = batch->lanes;
        batch->lanes = lane->next;
        if (!drain(lane)) {
            succeeded = false;
            outlast_copies(lane);
        }
        give_lane(lane);
    }
    while (batch->sequels) {
        struct gpu_sequel *sequel = batch->sequels;
        batch->sequels = sequel->next;
        sequel->run(sequel);
    }
    batch->failed = false;
    return succeeded;
}
