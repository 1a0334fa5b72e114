#include "intercept/cuda/activity/pending.h"

#include "common/array.h"

struct pending {
    uint64_t context_id;
    CUstream stream;
    pthread_t owner; /* of a per-thread default stream, which no other thread can name */
};

/* Held over queries, so that no stream is destroyed or starts capturing meanwhile. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pending streams[256];
static _Atomic size_t count;
static unsigned captures;

static bool is_within_reach(const struct pending *pending, uint64_t context_id)
{
    return pending->context_id == context_id && (pending->stream != CU_STREAM_PER_THREAD ||
                                                 pthread_equal(pending->owner, pthread_self()));
}

void pending_add(uint64_t context_id, CUstream stream)
{
    static size_t evictions;
    pthread_mutex_lock(&lock);
    size_t at = 0;
    while (at < count &&
           !(streams[at].stream == stream && is_within_reach(&streams[at], context_id))) {
        at++;
    }
    if (at == COUNT_OF(streams)) {
        at = evictions++ % COUNT_OF(streams);
    } else if (at == count) {
        count++;
    }
    streams[at] = (struct pending){context_id, stream, pthread_self()};
    pthread_mutex_unlock(&lock);
}

void pending_forget_stream(CUstream stream)
{
    pthread_mutex_lock(&lock);
    for (size_t i = count; i-- > 0;) {
        if (streams[i].stream == stream) {
            streams[i] = streams[--count];
        }
    }
    pthread_mutex_unlock(&lock);
}

void pending_forget_all(void)
{
    pthread_mutex_lock(&lock);
    count = 0;
    pthread_mutex_unlock(&lock);
}

void pending_capture_begins(void)
{
    pthread_mutex_lock(&lock);
    captures++;
    pthread_mutex_unlock(&lock);
}

void pending_capture_has_ended(void)
{
    pthread_mutex_lock(&lock);
    captures -= captures > 0;
    pthread_mutex_unlock(&lock);
}

static bool is_busy(CUstream stream)
{
    /* A capture may be older than the callbacks that count them. */
    CUstreamCaptureStatus status;
    return driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_NONE &&
           driver.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
}

bool pending_has_unfinished_work(struct gpu_context *context)
{
    struct context_guard guard;
    if (count == 0 || !context_enter(context, &guard)) {
        return false;
    }
    bool found = false;
    pthread_mutex_lock(&lock);
    for (size_t i = count; captures == 0 && !found && i-- > 0;) {
        if (is_within_reach(&streams[i], guard.context->id)) {
            found = is_busy(streams[i].stream);
            if (!found) {
                streams[i] = streams[--count];
            }
        }
    }
    pthread_mutex_unlock(&lock);
    context_leave(&guard);
    return found;
}
