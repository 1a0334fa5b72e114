/* Copies within one GPU. The driver would make each with a kernel of its own, which takes 4 to 7 µs
 * to launch and cannot be cancelled. A batch's copies are gathered into one of the layer's. */
#include "common/smaller.h"
#include "intercept/cuda/launch.h"
#include "intercept/cuda/sharing.h"
#include "intercept/cuda/transfer.h"

enum {
    BYTES_PER_BLOCK = ROWS_BLOCK_THREADS * ROWS_UNITS_IN_FLIGHT * 16,
    MOST_BLOCKS = 1024,
    LARGEST_GATHERED = 8 << 20 /* past this the launch no longer matters */
};

bool rows_flush(struct gpu_lane *lane)
{
    unsigned count = lane->row_count;
    if (count == 0) {
        return true;
    }
    lane->row_count = 0;
    uint64_t total = 0;
    uint64_t longest = 0;
    for (unsigned i = 0; i < count; i++) {
        uint64_t bytes = lane->rows.rows[i].bytes;
        total += bytes;
        longest = bytes > longest ? bytes : longest;
    }
    unsigned blocks =
        (unsigned)smaller((longest + BYTES_PER_BLOCK - 1) / BYTES_PER_BLOCK, MOST_BLOCKS);
    if (!lane_begin(lane, ENGINE_COMPUTE) ||
        !launch_start(lane, lane->context->kernels.copy_rows, blocks, count, ROWS_BLOCK_THREADS,
                      &lane->rows.control)) {
        return false;
    }
    lane_end(lane, ENGINE_COMPUTE, TRACE_GPU_DEVICE_COPY, total);
    return true;
}

static bool add_row(const struct transfer *transfer, _Atomic uint32_t *signal)
{
    struct gpu_lane *lane = transfer->lane;
    uint64_t own = (uintptr_t)transfer->stretch.base + transfer->stretch.first;
    uint64_t row = (uintptr_t)transfer->packed;
    bool goes_alone = signal || transfer->stretch.bytes > LARGEST_GATHERED;
    if (((goes_alone || lane->row_count == MOST_ROWS) && !rows_flush(lane)) ||
        !launch_add(transfer, signal)) {
        return false;
    }
    lane->rows.rows[lane->row_count++] = (struct row_copy){
        transfer->upload ? own : row, transfer->upload ? row : own, transfer->stretch.bytes};
    return !goes_alone || rows_flush(lane);
}

static bool launch_pack(const struct transfer *given, _Atomic uint32_t *signal)
{
    struct transfer transfer = *given;
    /* The rows go first, since a wait in between takes all that has been noted for launched. */
    if (!rows_flush(transfer.lane) ||
        !(transfer.stream = lane_begin(transfer.lane, ENGINE_COMPUTE)) ||
        !kernel_queue(&transfer, signal)) {
        return false;
    }
    lane_end(transfer.lane, ENGINE_COMPUTE, TRACE_GPU_DEVICE_COPY, transfer.stretch.bytes);
    return true;
}

bool gpu_copy_by_kernel(struct gpu_batch *batch, struct memory memory,
                        const struct stretch *stretch, char *row, bool to_row,
                        _Atomic uint32_t *signal)
{
    if (!stretch->bytes) {
        return true;
    }
    struct context_visit visit;
    struct transfer transfer = {.lane = lane_enter(batch, memory, &visit),
                                .stretch = *stretch,
                                .packed = row,
                                .home = PACKED_ON_GPU,
                                .upload = !to_row,
                                .writes_device_memory = memory.kind == MEMORY_DEVICE};
    if (!transfer.lane) {
        return true; /* the batch has failed */
    }
    bool is_possible =
        (!signal || visit.context->kernels_reach_pinned) && launch_is_possible(transfer.lane) &&
        (stretch->layout
             ? kernel_reserve(&transfer)
             : gpu_is_one_allocation((char *)stretch->base + stretch->first, stretch->bytes));
    if (is_possible) {
        batch->failed |= !(stretch->layout ? launch_pack : add_row)(&transfer, signal);
    }
    context_leave(&visit);
    return is_possible;
}
