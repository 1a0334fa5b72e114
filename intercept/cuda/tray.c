#include "intercept/cuda/tray.h"

#include "common/log.h"
#include "intercept/cuda/activity/activity.h"
#include "intercept/cuda/idle.h"
#include "intercept/cuda/layout/private.h"
#include "intercept/cuda/pinned.h"
#include "intercept/cuda/sharing.h"
#include "intercept/cuda/transfer.h"
#include "intercept/cuda/tray_job.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    COUNTERS_SIZE = 4096,
    MAPPING_SIZE = TRAY_SIZE + COUNTERS_SIZE,
    MOST_BLOCKS = 64, /* enough to fill the bus */
    USUAL_CHANNELS = 8,
    CHANNELS_UNDER_MPS = 2
};

/* It has a registration of its own, which no reset of another context can take away. */
struct tray_state {
    struct tray tray;
    struct gpu_context *context;
    CUstream stream;
    CUdeviceptr finished_threads;
    struct lane_tables tables;
    struct context_visit visit;
    struct tray_state *next_spare;
};

/* Freeing would wait for the program's kernels, so closed trays are used again. Their numbers go
 * on, since a stream may yet have to see its last release. */
static struct tray_state *spares;
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;

static struct tray_state *state_of(const struct tray *tray)
{
    return (struct tray_state *)tray;
}

static void discard(struct tray_state *state)
{
    if (state->tray.bytes != NULL) {
        munmap(state->tray.bytes, MAPPING_SIZE);
    }
    map_clear(&state->tables.addresses);
    free(state);
}

static struct tray_state *take_spare(const struct gpu_context *context)
{
    struct tray_state *found = NULL;
    pthread_mutex_lock(&spares_lock);
    for (struct tray_state **link = &spares; *link != NULL && found == NULL;) {
        struct tray_state *spare = *link;
        if (spare->context->handle != context->handle) {
            link = &spare->next_spare;
            continue;
        }
        *link = spare->next_spare;
        if (spare->context == context) {
            found = spare;
        } else {
            discard(spare); /* its context was reset */
        }
    }
    pthread_mutex_unlock(&spares_lock);
    return found;
}

static struct tray_state *create(struct gpu_context *context)
{
    struct tray_state *state = calloc(1, sizeof *state);
    char *bytes = state == NULL ? MAP_FAILED
                                : mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED) {
        log_error("no host memory for a stream's messages");
        free(state);
        return NULL;
    }
    madvise(bytes, MAPPING_SIZE, MADV_DONTFORK);
    state->context = context;
    state->tray.bytes = bytes;
    state->tray.reached = (_Atomic uint32_t *)(bytes + TRAY_SIZE);
    state->tray.released = (_Atomic uint32_t *)(bytes + TRAY_SIZE + TRAY_ALIGNMENT);
    if (!pinned_register(bytes, MAPPING_SIZE)) {
        log_error("no pinned memory for a stream's messages");
        discard(state);
        return NULL;
    }
    return state;
}

static int count_channels(const struct gpu_context *context)
{
    const char *chosen = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    long count = chosen != NULL ? strtol(chosen, NULL, 10) : 0;
    if (count > 0 && count <= INT16_MAX) {
        return (int)count;
    }
    struct memory memory = {MEMORY_DEVICE, context->device, (struct gpu_context *)context, false};
    return gpu_identity_of(memory).is_under_mps ? CHANNELS_UNDER_MPS : USUAL_CHANNELS;
}

static bool is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (DRIVER_CALL(cuStreamIsCapturing, stream, &status) &&
        status == CU_STREAM_CAPTURE_STATUS_NONE) {
        return false;
    }
    if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
        log_error("the stream is being captured, and MPI calls cannot go into a CUDA graph");
    }
    return true;
}

static struct tray *open_in(struct gpu_context *context, CUstream stream)
{
    unsigned long long id;
    if (is_capturing(stream) || !DRIVER_CALL(cuStreamGetId, stream, &id)) {
        return NULL;
    }
    kernel_load_now(context);
    if (!context->kernels.pack || !context->kernels_reach_pinned) {
        log_error("streams need mpiferry's kernels to run on GPU %d and to reach pinned memory",
                  context->device);
        return NULL;
    }
    struct tray_state *state = take_spare(context);
    if (state == NULL && (state = create(context)) == NULL) {
        return NULL;
    }
    if ((!state->finished_threads &&
         !DRIVER_CALL(cuMemAlloc, &state->finished_threads, sizeof(uint32_t))) ||
        !DRIVER_CALL(cuMemsetD32Async, state->finished_threads, 0, 1, stream)) {
        tray_close(&state->tray);
        return NULL;
    }
    map_clear(&state->tables.addresses); /* a call that failed may not have brought its table */
    state->stream = stream;
    state->tray.name = (struct trace_stream){
        context->id, activity_number_of_stream(context, stream, id), context->device, false};
    state->tray.most_blocked = count_channels(context);
    return &state->tray;
}

struct tray *tray_open(void *stream)
{
    if (!driver_is_loaded()) {
        log_error("a CUDA stream was named, but the program has not loaded CUDA");
        return NULL;
    }
    CUcontext handle;
    driver_call_depth++;
    struct gpu_context *context =
        DRIVER_CALL(cuStreamGetCtx, stream, &handle) ? context_record(handle, -1) : NULL;
    driver_call_depth--;
    struct context_visit visit;
    if (context == NULL || !context_enter(context, &visit)) {
        return NULL;
    }
    struct tray *tray = open_in(context, stream);
    context_leave(&visit);
    return tray;
}

void tray_close(struct tray *tray)
{
    struct tray_state *state = state_of(tray);
    pthread_mutex_lock(&spares_lock);
    state->next_spare = spares;
    spares = state;
    pthread_mutex_unlock(&spares_lock);
}

static bool visit_context(const struct tray_state *state, struct context_visit *visit)
{
    bool is_alive = context_is_alive(state->context);
    if (!is_alive) {
        log_error("the CUDA context of a stream has been reset or destroyed");
    }
    return is_alive && context_enter(state->context, visit);
}

bool tray_drain(struct tray *tray)
{
    struct context_visit visit;
    if (!visit_context(state_of(tray), &visit)) {
        return false;
    }
    bool has_ended = driver_succeeded("cuCtxSynchronize", driver.cuCtxSynchronize());
    context_leave(&visit);
    return has_ended;
}

bool tray_serves(const struct tray *tray, struct memory memory)
{
    const struct gpu_context *own = state_of(tray)->context;
    return memory.kind != MEMORY_DEVICE || memory.context == own ||
           (memory.context != NULL && !memory.context->handle && memory.device == own->device);
}

bool tray_enter(struct tray *tray)
{
    struct tray_state *state = state_of(tray);
    if (!visit_context(state, &state->visit)) {
        return false;
    }
    if (is_capturing(state->stream)) {
        context_leave(&state->visit);
        return false;
    }
    return true;
}

void tray_leave(struct tray *tray)
{
    context_leave(&state_of(tray)->visit);
}

static bool count_if(struct tray *tray, bool is_queued)
{
    tray->issued += is_queued;
    return is_queued;
}

bool tray_signal(struct tray *tray)
{
    return count_if(tray, DRIVER_CALL(cuStreamWriteValue32, state_of(tray)->stream,
                                      (CUdeviceptr)tray->reached, tray->issued + 1, 0));
}

bool tray_stop(struct tray *tray)
{
    CUstreamBatchMemOpParams steps[] = {
        {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                        .address = (CUdeviceptr)tray->reached,
                        .value = tray->issued + 1}},
        {.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                       .address = (CUdeviceptr)tray->released,
                       .value = tray->issued + 1,
                       .flags = CU_STREAM_WAIT_VALUE_GEQ}},
    };
    idle_begin_submission();
    bool is_queued =
        DRIVER_CALL(cuStreamBatchMemOp, state_of(tray)->stream, COUNT_OF(steps), steps, 0);
    idle_end_submission();
    return count_if(tray, is_queued);
}

static struct tray_signal next_signal(const struct tray *tray, bool unpacks)
{
    return (struct tray_signal){state_of(tray)->finished_threads, (uintptr_t)tray->reached,
                                tray->issued + 1, unpacks, TRAY_ALIGNMENT};
}

static bool launch_pack(struct tray *tray, const struct tray_move *move, bool unpacks)
{
    struct tray_state *state = state_of(tray);
    struct tray_pack_job job = {pack_job_for(&move->stretch, tray->bytes + move->place, unpacks),
                                next_signal(tray, unpacks)};
    job.pack.table = move->table;
    unsigned blocks = pack_job_fit(&job.pack, move->stretch.layout, MOST_BLOCKS);
    return DRIVER_CALL(cuLaunchKernel, state->context->kernels.tray_pack, blocks, 1, 1,
                       PACK_BLOCK_THREADS, 1, 1, 0, state->stream, (void *[]){&job}, NULL);
}

static bool launch_rows(struct tray *tray, const struct tray_move *moves, unsigned count,
                        bool unpacks)
{
    struct tray_state *state = state_of(tray);
    struct tray_rows_job job = {.signal = next_signal(tray, unpacks)};
    uint64_t blocks = 1;
    for (unsigned i = 0; i < count; i++) {
        const struct stretch *stretch = &moves[i].stretch;
        uint64_t own = (uintptr_t)stretch->base + stretch->first;
        uint64_t packed = (uintptr_t)tray->bytes + moves[i].place;
        job.rows[i] =
            (struct row_copy){unpacks ? own : packed, unpacks ? packed : own, stretch->bytes};
        /* Each further unit of a thread is another trip over the bus. */
        uint64_t wanted = (stretch->bytes - 1) / (own % 16 == 0 ? 16 : 4) / ROWS_BLOCK_THREADS + 1;
        blocks = wanted > blocks ? wanted : blocks;
    }
    return DRIVER_CALL(cuLaunchKernel, state->context->kernels.tray_rows,
                       blocks < MOST_BLOCKS ? (unsigned)blocks : MOST_BLOCKS, count, 1,
                       ROWS_BLOCK_THREADS, 1, 1, 0, state->stream, (void *[]){&job}, NULL);
}

static bool launch(struct tray *tray, const struct tray_move *moves, size_t count, bool unpacks)
{
    for (const struct tray_move *end = moves + count; moves < end;) {
        unsigned rows = 0;
        while (moves + rows < end && rows < MOST_TRAY_ROWS && !moves[rows].stretch.layout) {
            rows++;
        }
        if (!count_if(tray, rows > 0 ? launch_rows(tray, moves, rows, unpacks)
                                     : launch_pack(tray, moves, unpacks))) {
            return false;
        }
        for (unsigned left = rows > 0 ? rows : 1; left > 0; left--) {
            transfer_count(unpacks, moves++->stretch.bytes);
        }
    }
    return true;
}

bool tray_pack(struct tray *tray, const struct tray_move *move)
{
    return launch(tray, move, 1, false);
}

bool tray_unpack(struct tray *tray, const struct tray_move *moves, size_t count)
{
    return launch(tray, moves, count, true);
}

bool tray_find_table(struct tray *tray, const struct layout *layout, struct tray_table *table)
{
    struct lane_tables *tables = &state_of(tray)->tables;
    *table = (struct tray_table){.size = tables_need(layout)};
    if (table->size == 0) {
        return true;
    }
    table->address = (uintptr_t)map_get(&tables->addresses, layout->serial);
    if (table->address) {
        return true;
    }
    if (!tables_make_room(tables, table->size)) {
        log_error("no device memory to describe a derived datatype to a stream");
        return false;
    }
    table->address = tables_add(tables, layout);
    table->missing = layout->nodes;
    return true;
}
