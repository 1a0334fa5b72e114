#include "intercept/cuda/transfer.h"

#include "common/log.h"
#include "intercept/cuda/launch.h"
#include "intercept/cuda/pinned.h"

static _Atomic uint64_t downloaded;
static _Atomic uint64_t uploaded;
static _Atomic uint64_t copies;

void transfer_count(bool upload, uint64_t bytes)
{
    atomic_fetch_add_explicit(upload ? &uploaded : &downloaded, bytes, memory_order_relaxed);
    atomic_fetch_add_explicit(&copies, 1, memory_order_relaxed);
}

static enum engine choose_engine(const struct transfer *transfer)
{
    bool by_kernel =
        !copies_suit(transfer) && launch_is_possible(transfer->lane) && kernel_reserve(transfer);
    return by_kernel ? ENGINE_COMPUTE : ENGINE_COPY;
}

static bool queue_on_lane(struct transfer *transfer)
{
    enum engine engine = choose_engine(transfer);
    if (engine == ENGINE_COMPUTE && !rows_flush(transfer->lane)) {
        return false;
    }
    transfer->stream = lane_begin(transfer->lane, engine);
    if (!transfer->stream ||
        !(engine == ENGINE_COMPUTE ? kernel_queue(transfer, NULL) : copies_queue(transfer))) {
        return false;
    }
    uint64_t bytes = transfer->stretch.bytes;
    lane_end(transfer->lane, engine, transfer->upload ? TRACE_GPU_UPLOAD : TRACE_GPU_DOWNLOAD,
             bytes);
    transfer_count(transfer->upload, bytes);
    return true;
}

static enum packed_home home_of(const struct bounce *bounce)
{
    if (!bounce->pinned) {
        return PACKED_PAGEABLE;
    }
    return bounce->is_lent ? PACKED_PINNED : PACKED_IN_POOL;
}

static void queue(struct gpu_batch *batch, struct memory memory, const struct stretch *stretch,
                  struct bounce *bounce, size_t offset, bool upload)
{
    if (!stretch->bytes || batch->failed) {
        return;
    }
    if (offset > bounce->size || stretch->bytes > bounce->size - offset) {
        log_error("a copy of %llu bytes does not fit its staging buffer",
                  (unsigned long long)stretch->bytes);
        batch->failed = true;
        return;
    }
    struct context_visit visit;
    struct transfer transfer = {.lane = lane_enter(batch, memory, &visit),
                                .stretch = *stretch,
                                .packed = bounce->bytes + offset,
                                .home = home_of(bounce),
                                .upload = upload};
    if (transfer.lane) {
        batch->failed = !queue_on_lane(&transfer);
        context_leave(&visit);
    }
}

void gpu_download(struct gpu_batch *batch, struct memory memory, const struct stretch *from,
                  struct bounce *to, size_t offset)
{
    queue(batch, memory, from, to, offset, false);
}

void gpu_upload(struct gpu_batch *batch, struct memory memory, const struct stretch *to,
                struct bounce *from, size_t offset)
{
    queue(batch, memory, to, from, offset, true);
}

struct gpu_totals gpu_totals(void)
{
    return (struct gpu_totals){.downloaded = downloaded,
                               .uploaded = uploaded,
                               .copies = copies,
                               .pinned = pinned_total(),
                               .cancellations = launch_cancellations()};
}
