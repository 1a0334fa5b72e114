/* Copies within one GPU. The driver would make each with a kernel of its own, which takes 4 to 7 µs
 * to launch and cannot be cancelled. A batch's copies are gathered into one of the layer's. */
#include "common/smaller.h"
#include "intercept/copy/engine.h"
#include "intercept/copy/gpu_copies.h"
#include "intercept/copy/launch.h"
#include "intercept/cuda/mapping.h"
#include "intercept/layout/private.h"

enum {
    BYTES_PER_BLOCK = ROWS_BLOCK_THREADS * ROWS_UNITS_IN_FLIGHT * 16,
    MOST_BLOCKS = 1024,
    LARGEST_GATHERED = 32 << 20 /* past this the launch no longer matters */
};

bool rows_flush(struct lane *lane)
{
    unsigned count = lane->row_count;
    if (count == 0) {
        return true;
    }
    lane->row_count = 0;
    uint64_t total = 0;
    uint64_t longest = 0;
    for (unsigned i = 0; i < count; i++) {
        total += lane->rows.rows[i].bytes;
        longest = larger(longest, lane->rows.rows[i].bytes);
    }
    /* Every block makes two atomic operations on one word, so all rows together have few. */
    unsigned blocks = (unsigned)smaller((longest + BYTES_PER_BLOCK - 1) / BYTES_PER_BLOCK,
                                        MOST_BLOCKS * longest / larger(total, 1));
    if (!lane_begin(lane, ENGINE_COMPUTE, total) ||
        !launch_start(lane, lane->context->kernels.copy_rows, blocks, count, ROWS_BLOCK_THREADS,
                      &lane->rows.control)) {
        return false;
    }
    lane_end(lane, ENGINE_COMPUTE, TRACE_GPU_DEVICE_COPY, total);
    return true;
}

static bool add_row(const struct transfer *transfer, _Atomic uint32_t *signal)
{
    struct lane *lane = transfer->lane;
    uint64_t own = (uintptr_t)transfer->slice.base + transfer->slice.first;
    uint64_t row = (uintptr_t)transfer->packed;
    bool goes_alone = signal || transfer->slice.bytes > LARGEST_GATHERED;
    if (((goes_alone || lane->row_count == MOST_ROWS) && !rows_flush(lane)) ||
        !launch_add(transfer, signal)) {
        return false;
    }
    lane->rows.rows[lane->row_count++] = (struct row_copy){
        transfer->upload ? own : row, transfer->upload ? row : own, transfer->slice.bytes};
    return !goes_alone || rows_flush(lane);
}

static bool launch_pack(const struct transfer *given, _Atomic uint32_t *signal)
{
    struct transfer transfer = *given;
    /* The rows go first, since a wait in between takes all that has been noted for launched. */
    if (!rows_flush(transfer.lane) ||
        !(transfer.stream = lane_begin(transfer.lane, ENGINE_COMPUTE, transfer.slice.bytes)) ||
        !kernel_queue(&transfer, signal)) {
        return false;
    }
    lane_end(transfer.lane, ENGINE_COMPUTE, TRACE_GPU_DEVICE_COPY, transfer.slice.bytes);
    return true;
}

static bool start_kernel(struct batch *batch, struct memory home, struct transfer transfer,
                         _Atomic uint32_t *signal)
{
    struct context_guard guard;
    if (!(transfer.lane = lane_enter(batch, home, &guard))) {
        return true; /* the batch has failed */
    }
    const struct slice *slice = &transfer.slice;
    bool is_possible =
        (!signal || guard.context->kernels_reach_pinned) && launch_is_possible(transfer.lane) &&
        (slice->layout ? kernel_reserve(&transfer)
                       : slice->bytes <= gpu_room_at((char *)slice->base + slice->first));
    if (is_possible) {
        batch->failed |= !(slice->layout ? launch_pack : add_row)(&transfer, signal);
    }
    context_leave(&guard);
    return is_possible;
}

/* The stream keeps the launches in order, and so does the work that replaces cancelled ones. */
static bool pack_and_unpack(struct lane *lane, struct region to, struct region from,
                            struct region scratch)
{
    bool is_sound = true;
    for (uint64_t done = 0; is_sound && done < to.slice.bytes; done += scratch.slice.bytes) {
        struct transfer in = {.lane = lane,
                              .slice = region_part(from, done, scratch.slice.bytes).slice,
                              .packed = region_start(scratch),
                              .writes_device_memory = true};
        struct transfer out = {.lane = lane,
                               .slice = region_part(to, done, scratch.slice.bytes).slice,
                               .packed = region_start(scratch),
                               .upload = true,
                               .writes_device_memory = to.memory.kind == MEMORY_DEVICE};
        is_sound = launch_pack(&in, NULL) && launch_pack(&out, NULL);
    }
    return is_sound;
}

/* Room for one alone could push the other out. */
static bool reserve_both(struct lane_tables *tables, struct region to, struct region from)
{
    size_t needs[] = {tables_need(to.slice.layout), tables_need(from.slice.layout)};
    return ((needs[0] == 0 || map_get(&tables->addresses, to.slice.layout->serial)) &&
            (needs[1] == 0 || map_get(&tables->addresses, from.slice.layout->serial))) ||
           tables_make_room(tables, needs[0] + needs[1]);
}

/* For a copy in which both sides have a layout. */
static bool start_two_kernels(struct batch *batch, struct memory home, struct region to,
                              struct region from)
{
    struct context_guard guard;
    struct lane *lane = lane_enter(batch, home, &guard);
    if (!lane) {
        return true; /* the batch has failed */
    }
    struct region scratch = launch_is_possible(lane) ? kernel_scratch(lane) : (struct region){0};
    bool is_possible = scratch.slice.bytes > 0 && reserve_both(&lane->tables, to, from);
    if (is_possible) {
        batch->failed |= !pack_and_unpack(lane, to, from, scratch);
    }
    context_leave(&guard);
    return is_possible;
}

bool copy_start_and_signal(struct batch *batch, struct region to, struct region from,
                           _Atomic uint32_t *signal)
{
    if (!gpu_share_a_context(to.memory, from.memory)) {
        return false;
    }
    struct memory home = to.memory.context->handle ? to.memory : from.memory;
    bool needs_driver =
        to.memory.is_on_peer || from.memory.is_on_peer || home.context->kernels.unloadable;
    if (to.slice.layout && from.slice.layout) {
        return !signal && !needs_driver && start_two_kernels(batch, home, to, from);
    }
    struct transfer transfer = {.slice = to.slice.layout ? to.slice : from.slice,
                                .packed = region_start(to.slice.layout ? from : to),
                                .upload = to.slice.layout,
                                .writes_device_memory = to.memory.kind == MEMORY_DEVICE};
    /* Even contiguous bytes may lie in two allocations, if a type of addresses joins two. */
    if (transfer.slice.bytes > gpu_room_at(transfer.packed)) {
        return false;
    }
    /* Between GPUs the driver uses the copy engines, which need no room beside the kernels. */
    if (needs_driver) {
        return !signal && driver_copy_start(batch, home, &transfer);
    }
    return start_kernel(batch, home, transfer, signal);
}

bool device_copy_start(struct batch *batch, struct region to, struct region from)
{
    return copy_start_and_signal(batch, to, from, NULL);
}
