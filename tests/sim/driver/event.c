#include "tests/sim/driver/queue.h"

struct CUevent_st {
    struct handle handle;
    unsigned flags;
    struct ticket ticket;
    uint64_t recordings;
    uint64_t time;
};

struct recording {
    struct work work;
    CUevent event;
    uint64_t number;
};

DRIVER(cuEventCreate, NEEDS_CONTEXT, (CUevent * event, unsigned flags), (event, flags))
{
    REQUIRE(!(flags & CU_EVENT_INTERPROCESS), NOT_SUPPORTED);
    *event = allocate(sizeof **event);
    (*event)->handle = handle_new(HANDLE_EVENT, current_context());
    (*event)->flags = flags;
    return CUDA_SUCCESS;
}

DRIVER(cuEventDestroy, NEEDS_INIT, (CUevent event), (event))
{
    TRY(handle_check(event, HANDLE_EVENT));
    event->handle.type = HANDLE_DEAD;
    return CUDA_SUCCESS;
}

static CUresult stamp(struct work *work)
{
    const struct recording *recording = (struct recording *)work;
    if (recording->number == recording->event->recordings) {
        recording->event->time = now();
    }
    return CUDA_SUCCESS;
}

static void record(CUevent event, CUstream stream)
{
    struct recording *recording = allocate(sizeof *recording);
    *recording = (struct recording){{.run = stamp}, event, ++event->recordings};
    queue_add(stream, &recording->work);
    event->ticket = queue_end(stream);
}

DRIVER(cuEventRecord, NEEDS_CONTEXT, (CUevent event, CUstream stream), (event, stream))
{
    TRY(handle_check(event, HANDLE_EVENT));
    TRY(stream_find_for_work(&stream));
    REQUIRE(event->handle.context == stream->handle.context, INVALID_HANDLE);
    record(event, stream);
    return CUDA_SUCCESS;
}

DRIVER(cuCtxRecordEvent, NEEDS_INIT, (CUcontext context, CUevent event), (context, event))
{
    TRY(context_check(context));
    TRY(handle_check(event, HANDLE_EVENT));
    REQUIRE(event->handle.context == context, INVALID_HANDLE);
    TRY(capture_check_context_wait(context));
    /* Streams are never freed, and a soak would take that for the layer's leak. */
    CUstream stream = context->event_stream;
    if (!stream || stream->first || stream->handle.context_id != context->id) {
        stream = context->event_stream = stream_new(context, CU_STREAM_NON_BLOCKING);
    }
    uint64_t before = stream->queued;
    queue_join_context(stream);
    record(event, stream);
    if (stream->queued == before + 1) {
        queue_await(event->ticket); /* nothing was in the way */
    }
    return CUDA_SUCCESS;
}

DRIVER(cuEventQuery, NEEDS_INIT | SPOILS_CAPTURE, (CUevent event), (event))
{
    TRY(handle_check(event, HANDLE_EVENT));
    REQUIRE(queue_poll(event->ticket), NOT_READY);
    return event->handle.context->sticky_error;
}

DRIVER(cuEventSynchronize, NEEDS_INIT | SPOILS_CAPTURE, (CUevent event), (event))
{
    TRY(handle_check(event, HANDLE_EVENT));
    queue_await(event->ticket);
    return event->handle.context->sticky_error;
}

DRIVER(cuStreamWaitEvent, NEEDS_CONTEXT, (CUstream stream, CUevent event, unsigned flags),
       (stream, event, flags))
{
    REQUIRE(flags == 0, INVALID_VALUE);
    TRY(handle_check(event, HANDLE_EVENT));
    TRY(stream_find_for_work(&stream));
    struct work *wait = allocate(sizeof *wait);
    wait->after = event->ticket;
    queue_add(stream, wait);
    return CUDA_SUCCESS;
}

static CUresult check_timed(CUevent event)
{
    TRY(handle_check(event, HANDLE_EVENT));
    REQUIRE(event->recordings && !(event->flags & CU_EVENT_DISABLE_TIMING), INVALID_HANDLE);
    REQUIRE(event->ticket.stream->done >= event->ticket.count, NOT_READY);
    return event->handle.context->sticky_error;
}

static CUresult elapsed(float *milliseconds, CUevent start, CUevent end)
{
    TRY(check_timed(start));
    TRY(check_timed(end));
    REQUIRE(start->handle.context == end->handle.context, INVALID_HANDLE);
    *milliseconds = (float)((double)(int64_t)(end->time - start->time) / 1e6);
    return CUDA_SUCCESS;
}

DRIVER(cuEventElapsedTime_v2, NEEDS_INIT, (float *milliseconds, CUevent start, CUevent end),
       (milliseconds, start, end))
{
    return elapsed(milliseconds, start, end);
}

#undef cuEventElapsedTime
DRIVER(cuEventElapsedTime, NEEDS_INIT, (float *milliseconds, CUevent start, CUevent end),
       (milliseconds, start, end))
{
    return elapsed(milliseconds, start, end);
}
