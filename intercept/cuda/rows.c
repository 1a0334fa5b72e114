/* Copies within one GPU. The driver makes each with a kernel of its own, at 4 to 7 µs a launch, so
 * a batch's copies are gathered into one. */
#include "intercept/cuda/sharing.h"
#include "intercept/cuda/transfer.h"

enum {
    BYTES_PER_BLOCK = ROWS_BLOCK_THREADS * 64,
    MOST_BLOCKS = 2048,
    /* Past these the launch no longer matters, and the driver's copy is at least as quick. */
    LARGEST_GATHERED = 8 << 20,
    LARGEST_MISALIGNED = 64 << 10
};

static bool launch(struct gpu_lane *lane, CUstream stream, unsigned count, uint64_t longest)
{
    const struct row_copy *first = &lane->rows.rows[0];
    if (count == 1) {
        return DRIVER_CALL(cuMemcpyDtoDAsync, first->to, first->from, first->bytes, stream);
    }
    uint64_t wanted = (longest + BYTES_PER_BLOCK - 1) / BYTES_PER_BLOCK;
    unsigned blocks = wanted < MOST_BLOCKS ? (unsigned)wanted : MOST_BLOCKS;
    return DRIVER_CALL(cuLaunchKernel, lane->context->kernels.copy_rows, blocks, count, 1,
                       ROWS_BLOCK_THREADS, 1, 1, 0, stream, (void *[]){&lane->rows}, NULL);
}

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
    CUstream stream = lane_begin(lane, ENGINE_COMPUTE);
    if (!stream || !launch(lane, stream, count, longest)) {
        return false;
    }
    lane_end(lane, ENGINE_COMPUTE, TRACE_GPU_DEVICE_COPY, total);
    return true;
}

static bool add_row(struct gpu_lane *lane, struct row_copy row)
{
    uint64_t largest = (row.to | row.from) % 4 == 0 ? LARGEST_GATHERED : LARGEST_MISALIGNED;
    bool goes_alone =
        row.bytes > largest || (lane->row_count > 0 && !kernel_is_ready(lane->context));
    if ((goes_alone || lane->row_count == MOST_ROWS) && !rows_flush(lane)) {
        return false;
    }
    lane->rows.rows[lane->row_count++] = row;
    return !goes_alone || rows_flush(lane);
}

static bool launch_pack(struct transfer *transfer)
{
    transfer->stream = lane_begin(transfer->lane, ENGINE_COMPUTE);
    if (!transfer->stream || !kernel_queue(transfer)) {
        return false;
    }
    lane_end(transfer->lane, ENGINE_COMPUTE, TRACE_GPU_DEVICE_COPY, transfer->stretch.bytes);
    return true;
}

bool gpu_copy_by_kernel(struct gpu_batch *batch, struct memory memory,
                        const struct stretch *stretch, char *row, bool to_row)
{
    if (!stretch->bytes) {
        return true;
    }
    struct context_visit visit;
    struct transfer transfer = {.lane = lane_enter(batch, memory, &visit),
                                .stretch = *stretch,
                                .packed = row,
                                .home = PACKED_ON_GPU,
                                .upload = !to_row};
    if (!transfer.lane) {
        return true; /* the batch has failed */
    }
    uint64_t own = (uintptr_t)stretch->base + stretch->first;
    struct box run = {.address = own, .width = stretch->bytes, .rows.count = 1, .slices.count = 1};
    bool is_possible = stretch->layout ? kernel_is_ready(visit.context) && kernel_reserve(&transfer)
                                       : is_in_one_allocation(&run);
    if (is_possible && stretch->layout) {
        batch->failed |= !launch_pack(&transfer);
    } else if (is_possible) {
        struct row_copy copy = {to_row ? (uintptr_t)row : own, to_row ? own : (uintptr_t)row,
                                stretch->bytes};
        batch->failed |= !add_row(transfer.lane, copy);
    }
    context_leave(&visit);
    return is_possible;
}
