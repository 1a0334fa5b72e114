/* Moves a slice with the pack kernel. */
#include "common/log.h"
#include "intercept/copy/engine.h"
#include "intercept/copy/launch.h"
#include "intercept/copy/pinned.h"
#include "intercept/layout/private.h"

#include <string.h>

enum {
    SCRATCH_SIZE = 8 << 20,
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

bool kernel_reaches_packed(const struct transfer *transfer)
{
    struct gpu_context *context = transfer->lane->context;
    bool reached = transfer->home != HOME_PAGEABLE && context->kernels_reach_pinned;
    const char *end = transfer->packed + (transfer->home == HOME_POOL ? transfer->slice.bytes : 0);
    for (const char *at = transfer->packed; reached && at < end; at += pinned_run_length(at)) {
        reached = pinned_confirm(at, context);
    }
    return reached;
}

struct region kernel_scratch(struct lane *lane)
{
    lane->scratch = lane->scratch ? lane->scratch : allocate(SCRATCH_SIZE);
    return region_at((void *)lane->scratch, lane->scratch ? SCRATCH_SIZE : 0, lane_memory(lane));
}

bool kernel_reserve(const struct transfer *transfer)
{
    struct lane_tables *tables = &transfer->lane->tables;
    const struct layout *layout = transfer->slice.layout;
    return map_get(&tables->addresses, layout->serial) ||
           tables_make_room(tables, tables_need(layout));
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
    const struct layout *layout = transfer->slice.layout;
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

struct pack_job pack_job_for(const struct slice *slice, const void *packed, bool unpacks)
{
    const struct layout *layout = slice->layout;
    struct pack_job job = {.base = (uintptr_t)slice->base,
                           .packed = (uintptr_t)packed,
                           .first = slice->first,
                           .bytes = slice->bytes,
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

bool kernel_queue(const struct transfer *transfer, _Atomic uint32_t *signal)
{
    struct lane *lane = transfer->lane;
    struct pack_launch argument = {
        .job = pack_job_for(&transfer->slice, transfer->packed, transfer->upload)};
    unsigned blocks = pack_job_fit(&argument.job, transfer->slice.layout, MAX_BLOCKS);
    return supply_table(transfer, &argument.job) && launch_add(transfer, signal) &&
           launch_start(lane, lane->context->kernels.pack, blocks, 1, PACK_BLOCK_THREADS,
                        &argument.control);
}
