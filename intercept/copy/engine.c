#include "intercept/copy/engine.h"

#include "intercept/copy/gpu_copies.h"
#include "intercept/copy/launch.h"
#include "intercept/copy/pinned.h"
#include "intercept/copy/pipeline.h"

static _Atomic uint64_t downloaded;
static _Atomic uint64_t uploaded;
static _Atomic uint64_t copies;

void transfer_count(bool upload, uint64_t bytes)
{
    atomic_fetch_add_explicit(upload ? &uploaded : &downloaded, bytes, memory_order_relaxed);
    atomic_fetch_add_explicit(&copies, 1, memory_order_relaxed);
}

static bool queue_on(struct transfer *transfer, enum engine engine)
{
    if (engine == ENGINE_COMPUTE && !rows_flush(transfer->lane)) {
        return false;
    }
    transfer->stream = lane_begin(transfer->lane, engine, transfer->slice.bytes);
    if (!transfer->stream ||
        !(engine == ENGINE_COMPUTE ? kernel_queue(transfer, NULL) : copies_queue(transfer))) {
        return false;
    }
    uint64_t bytes = transfer->slice.bytes;
    lane_end(transfer->lane, engine, transfer->upload ? TRACE_GPU_UPLOAD : TRACE_GPU_DOWNLOAD,
             bytes);
    transfer_count(transfer->upload, bytes);
    return true;
}

static bool queue(const struct batch *batch, struct transfer *transfer, struct memory memory)
{
    if (batch->avoids_kernels || copies_suit(transfer) || !launch_is_possible(transfer->lane)) {
        return queue_on(transfer, ENGINE_COPY);
    }
    if (kernel_reaches_packed(transfer)) {
        return queue_on(transfer, kernel_reserve(transfer) ? ENGINE_COMPUTE : ENGINE_COPY);
    }
    /* The lane's launches may be using the scratch memory. */
    if (!rows_flush(transfer->lane) || !launch_await(transfer->lane)) {
        return false;
    }
    struct region gpu = {.slice = transfer->slice, .memory = memory};
    struct region host = region_in_host(transfer->packed, transfer->slice.bytes);
    host.home = transfer->home;
    struct pipeline pipeline = {.to = transfer->upload ? gpu : host,
                                .from = transfer->upload ? host : gpu,
                                .through = kernel_scratch(transfer->lane)};
    return pipeline.through.slice.bytes > 0 ? pipeline_run(&pipeline)
                                            : queue_on(transfer, ENGINE_COPY);
}

void host_copy_start(struct batch *batch, struct region gpu, struct region host, bool upload)
{
    struct context_guard guard;
    struct transfer transfer = {.lane =
                                    batch->failed ? NULL : lane_enter(batch, gpu.memory, &guard),
                                .slice = gpu.slice,
                                .packed = region_start(host),
                                .home = host.home,
                                .upload = upload};
    if (transfer.lane) {
        batch->failed = !queue(batch, &transfer, gpu.memory);
        context_leave(&guard);
    }
}

bool copy_needs_kernel(struct region region)
{
    struct batch batch = {0};
    struct context_guard guard;
    struct lane *lane = lane_enter(&batch, region.memory, &guard);
    bool needs_kernel =
        !lane || !copies_suit(&(struct transfer){.lane = lane, .slice = region.slice});
    if (lane) {
        context_leave(&guard);
    }
    batch_wait(&batch);
    return needs_kernel;
}

bool batch_signal(struct batch *batch, struct memory memory, _Atomic uint32_t *word, uint32_t value)
{
    struct context_guard guard;
    struct lane *lane = lane_enter(batch, memory, &guard);
    if (!lane) {
        return false;
    }
    /* After a kernel the word would be set even if that had been cancelled. */
    const struct lane_stream *stream = &lane->streams[ENGINE_COPY];
    bool is_queued =
        !batch->failed && !lane->streams[ENGINE_COMPUTE].busy &&
        guard.context->kernels_reach_pinned && stream->busy &&
        driver.cuStreamWriteValue32(stream->handle, (CUdeviceptr)word, value, 0) == CUDA_SUCCESS;
    context_leave(&guard);
    return is_queued;
}

struct copy_totals copy_totals(void)
{
    return (struct copy_totals){.downloaded = downloaded,
                                .uploaded = uploaded,
                                .copies = copies,
                                .pinned = pinned_total(),
                                .cancellations = launch_cancellations()};
}
