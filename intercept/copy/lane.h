/* A lane is what one batch uses in one context: non-blocking streams and their scratch memory. It
 * belongs to the batch until batch_wait, so nothing in it needs a lock. */
#ifndef INTERCEPT_COPY_LANE_H
#define INTERCEPT_COPY_LANE_H

#include "common/map.h"
#include "intercept/copy/copy.h"
#include "intercept/copy/timing.h"
#include "intercept/cuda/rows_job.h"

/* A copy that follows a kernel in one stream pays for a switch of engines, so each has its own.
 * There is no order between the two. */
enum engine {
    ENGINE_COPY,
    ENGINE_COMPUTE,
    ENGINE_COUNT
};

struct lane_stream {
    CUstream handle;
    bool busy;
    struct timer timer;
    bool is_joining; /* the timer is running, over that much work */
    enum trace_gpu_work joined_work;
    uint64_t joined_bytes;
};

/* Device memory that holds the layouts which are too large for a kernel's arguments. */
struct lane_tables {
    CUdeviceptr memory;
    size_t size;
    size_t used;
    struct map addresses; /* by the layout's serial number */
};

/* What launch.c keeps. */
struct lane_launches {
    ARRAY_OF(struct launched) parts; /* of those that have not been awaited */
    CUdeviceptr state;
    struct bounce *word;
    _Atomic uint32_t *finished; /* that word, if the last launch will set it */
    uint32_t number;
    uint32_t last_finished;
    uint32_t last_done;    /* before the others were cancelled */
    uint64_t polled_since; /* with no launch finishing; or 0 */
    bool is_set_up;
    bool host_reads_next; /* what the next kernel writes */
    bool is_queued;
    bool is_stalled; /* the stream holds cancelled launches, and is not waited for */
    bool was_stalled;
};

struct lane {
    struct gpu_context *context;
    struct lane_stream streams[ENGINE_COUNT];

    bool joins;                         /* as its batch */
    ARRAY_OF(struct bounce *) borrowed; /* given back when the batch has finished */
    struct lane_tables tables;
    CUdeviceptr scratch;  /* between a kernel and host memory that it cannot reach */
    struct rows_job rows; /* copies that wait for one launch */
    unsigned row_count;
    struct lane_launches launches;
    struct lane *next;
};

/* Enters the memory's context and returns the batch's lane there; call context_leave afterwards.
 * Null if that fails, which marks the batch as failed and leaves nothing to undo. */
struct lane *lane_enter(struct batch *batch, struct memory memory, struct context_guard *guard);

static inline struct memory lane_memory(const struct lane *lane)
{
    return (struct memory){MEMORY_DEVICE, lane->context->device, lane->context, false};
}

/* Null if it cannot be made. */
CUstream lane_stream(struct lane *lane, enum engine engine);

/* Around the queueing of one piece of work, which is timed as one. Null on failure. */
CUstream lane_begin(struct lane *lane, enum engine engine, uint64_t bytes);
void lane_end(struct lane *lane, enum engine engine, enum trace_gpu_work work, uint64_t bytes);

/* Queues the copies that are waiting. */
bool rows_flush(struct lane *lane);

#endif
