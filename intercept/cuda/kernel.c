/* Moves a stretch with the pack kernel: straight to or from pinned memory where the GPU can reach
 * that, and otherwise through the lane's relay. */
#include "common/log.h"
#include "common/smaller.h"
#include "intercept/cuda/launch.h"
#include "intercept/cuda/layout/private.h"
#include "intercept/cuda/pinned.h"
#include "intercept/cuda/transfer.h"

#include <string.h>

enum {
    RELAY_SIZE = 8 << 20,
    FIRST_TABLES_SIZE = 1 << 20,
    AMPLE_TABLES_SIZE = 32 << 20,
    MAX_BLOCKS = 1024,
    WIDEST_UNIT = 16
};

static CUdeviceptr allocate(size_t size)
{
    CUdeviceptr memory;
    CUresult result = driver.cuMemAlloc(&memory, size);
    if (result != CUDA_SUCCESS) {
        LOG_WARNING_ONCE("no device memory for the pack kernel (%s), so derived datatypes are "
                         "copied piece by piece",
                         driver_error_name(result));
        return 0;
    }
    return memory;
}

size_t tables_need(const struct layout *layout)
{
    bool is_large = layout != NULL && layout->node_count > PACK_INLINE_NODES;
    return is_large ? layout->node_count * sizeof *layout->nodes : 0;
}

/* Outgrown memory is not freed, since that waits for the program's kernels; sizes double, so it
 * adds up to less than what is in use. Writing over old tables is safe in the stream's order. */
bool tables_make_room(struct lane_tables *tables, size_t wanted)
{
    if (wanted <= tables->size - tables->used) {
        return true;
    }
    if (wanted > tables->size || tables->size < AMPLE_TABLES_SIZE) {
        size_t size = tables->size ? 2 * tables->size : FIRST_TABLES_SIZE;
        while (size < wanted) {
            size *= 2;
        }
        CUdeviceptr memory = allocate(size);
        if (!memory) {
            return false;
        }
        tables->memory = memory;
        tables->size = size;
    }
    tables->used = 0;
    map_clear(&tables->addresses);
    return true;
}

static bool reaches_packed(const struct transfer *transfer)
{
    struct gpu_context *context = transfer->lane->context;
    if (transfer->home >= PACKED_PINNED) {
        return transfer->home == PACKED_ON_GPU || context->kernels_reach_pinned;
    }
    bool reached = transfer->home == PACKED_IN_POOL;
    const char *end = transfer->packed + transfer->stretch.bytes;
    for (const char *at = transfer->packed; reached && at < end; at += pinned_run_length(at)) {
        reached = pinned_confirm(at, context);
    }
    return reached && context->kernels_reach_pinned;
}

static bool reserve_relay(struct gpu_lane *lane)
{
    lane->relay = lane->relay ? lane->relay : allocate(RELAY_SIZE);
    return lane->relay;
}

bool kernel_reserve(const struct transfer *transfer)
{
    struct lane_tables *tables = &transfer->lane->tables;
    const struct layout *layout = transfer->stretch.layout;
    return (map_get(&tables->addresses, layout->serial) ||
            tables_make_room(tables, tables_need(layout))) &&
           (reaches_packed(transfer) || reserve_relay(transfer->lane));
}

CUdeviceptr tables_add(struct lane_tables *tables, const struct layout *layout)
{
    CUdeviceptr address = tables->memory + tables->used;
    tables->used += tables_need(layout);
    map_put(&tables->addresses, layout->serial, (void *)address);
    return address;
}

static bool supply_table(const struct transfer *transfer, struct pack_job *job)
{
    struct lane_tables *tables = &transfer->lane->tables;
    const struct layout *layout = transfer->stretch.layout;
    size_t size = tables_need(layout);
    job->table = size ? (uintptr_t)map_get(&tables->addresses, layout->serial) : 0;
    if (!size || job->table) {
        return true;
    }
    /* The source is pageable, so the driver has read it when this returns. It may wait for the
     * stream first. */
    if (!launch_await(transfer->lane)) {
        return false;
    }
    if (transfer->lane->launches.is_stalled) {
        return true;
    }
    if (!DRIVER_CALL(cuMemcpyHtoDAsync, tables->memory + tables->used, layout->nodes, size,
                     transfer->stream)) {
        return false;
    }
    job->table = tables_add(tables, layout);
    return true;
}

struct pack_job pack_job_for(const struct stretch *stretch, const void *packed, bool unpacks)
{
    const struct layout *layout = stretch->layout;
    struct pack_job job = {.base = (uintptr_t)stretch->base,
                           .packed = (uintptr_t)packed,
                           .first = stretch->first,
                           .bytes = stretch->bytes,
                           .root = layout->node_count - 1,
                           .unpack = unpacks};
    if (!tables_need(layout)) {
        memcpy(job.nodes, layout->nodes, layout->node_count * sizeof *layout->nodes);
    }
    return job;
}

unsigned pack_job_fit(struct pack_job *job, const struct layout *layout, unsigned most_blocks)
{
    uint64_t bits =
        layout->alignment_bits | job->base | job->packed | job->first | job->bytes | WIDEST_UNIT;
    job->unit = (uint16_t)(bits & -bits);
    uint64_t blocks = (job->bytes / job->unit + PACK_BLOCK_THREADS - 1) / PACK_BLOCK_THREADS;
    return blocks < most_blocks ? (unsigned)blocks : most_blocks;
}

static bool launch(const struct transfer *transfer, _Atomic uint32_t *signal)
{
    struct gpu_lane *lane = transfer->lane;
    struct pack_launch argument = {
        .job = pack_job_for(&transfer->stretch, transfer->packed, transfer->upload)};
    unsigned blocks = pack_job_fit(&argument.job, transfer->stretch.layout, MAX_BLOCKS);
    return supply_table(transfer, &argument.job) && launch_add(transfer, signal) &&
           launch_start(lane, lane->context->kernels.pack, blocks, 1, PACK_BLOCK_THREADS,
                        &argument.control);
}

static bool launch_through_relay(const struct transfer *transfer)
{
    struct gpu_lane *lane = transfer->lane;
    if (!reserve_relay(lane)) {
        log_error("no device memory to pack a derived datatype");
        return false;
    }
    struct transfer part = *transfer;
    part.packed = (char *)lane->relay;
    part.home = PACKED_ON_GPU;
    struct transfer hop = *transfer;
    for (uint64_t left = transfer->stretch.bytes; left; left -= part.stretch.bytes) {
        part.stretch.bytes = smaller(left, RELAY_SIZE);
        hop.stretch = (struct stretch){.base = part.packed, .bytes = part.stretch.bytes};
        if ((transfer->upload && !copies_make(hop)) || !launch(&part, NULL) ||
            !launch_await(lane) || (!transfer->upload && !copies_make(hop))) {
            return false;
        }
        part.stretch.first += part.stretch.bytes;
        hop.packed += part.stretch.bytes;
    }
    return true;
}

bool kernel_queue(const struct transfer *transfer, _Atomic uint32_t *signal)
{
    return reaches_packed(transfer) ? launch(transfer, signal) : launch_through_relay(transfer);
}
