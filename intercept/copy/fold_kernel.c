/* Folds by a kernel. */
#include "intercept/copy/fold.h"
#include "intercept/copy/launch.h"
#include "intercept/cuda/fold_job.h"
#include "intercept/cuda/mapping.h"

enum {
    MOST_BLOCKS = 1056 /* eight for each multiprocessor of a large GPU */
};

static bool kernel_reaches(struct lane *lane, const struct fold *fold, const struct region *region)
{
    if (region->slice.bytes == 0) {
        return true;
    }
    if (region->slice.layout || region->is_mixed) {
        return false;
    }
    if (memory_is_on_gpu(region->memory)) {
        return gpu_share_a_context(lane_memory(lane), region->memory) &&
               (fold->may_reach_peers || !region->memory.is_on_peer);
    }
    struct transfer transfer = {.lane = lane,
                                .slice = region->slice,
                                .packed = region_start(*region),
                                .home = region->home};
    return region->home != HOME_ELSEWHERE && kernel_reaches_packed(&transfer);
}

static bool kernel_suits(struct lane *lane, const struct fold *fold)
{
    bool suits = launch_is_possible(lane);
    for (int i = 0; i < fold->sources && suits; i++) {
        suits = kernel_reaches(lane, fold, &fold->from[i]);
    }
    for (int i = 0; i < fold->targets && suits; i++) {
        suits = kernel_reaches(lane, fold, &fold->to[i]);
    }
    return suits;
}

static bool launch(struct lane *lane, const struct fold *fold)
{
    uint64_t total = fold->from[0].slice.bytes;
    unsigned element = fold->reduction.rule >= RULE_SUM ? fold->reduction.size : 1;
    struct fold_job job = {.reduction = fold->reduction,
                           .shape = (uint16_t)fold->shape,
                           .unit = (uint16_t)(FOLD_WIDEST_UNIT / element * element),
                           .sources = (uint16_t)fold->sources,
                           .targets = (uint16_t)fold->targets,
                           .ends = {total}};
    for (int i = 0; i < fold->sources; i++) {
        job.from[i] = (uintptr_t)region_start(fold->from[i]);
    }
    bool scatters = fold->shape == FOLD_SCATTER;
    uint64_t longest = 0;
    for (int i = 0; i < fold->targets; i++) {
        const struct region *to = &fold->to[i];
        job.to[i] = to->slice.bytes > 0 ? (uintptr_t)region_start(*to) : 0;
        job.ends[i] = scatters ? (i > 0 ? job.ends[i - 1] : 0) + to->slice.bytes : total;
        longest = larger(longest, to->slice.bytes);
    }
    uint64_t per_block = (uint64_t)FOLD_BLOCK_THREADS * job.unit;
    uint64_t blocks = smaller((longest + per_block - 1) / per_block, MOST_BLOCKS * longest / total);
    if (!rows_flush(lane) || !lane_begin(lane, ENGINE_COMPUTE, total) ||
        !launch_add_fold(lane, fold) ||
        !launch_start(lane, lane->context->kernels.fold, (unsigned)larger(blocks, 1),
                      scatters ? (unsigned)fold->targets : 1, FOLD_BLOCK_THREADS, &job.control)) {
        return false;
    }
    lane_end(lane, ENGINE_COMPUTE, TRACE_GPU_DEVICE_COPY, total);
    return true;
}

bool fold_start(struct batch *batch, const struct fold *fold)
{
    struct memory home = fold_home(fold);
    if (!memory_is_on_gpu(home) || !reduction_has_kernel(fold->reduction) ||
        batch->avoids_kernels || fold->sources > MOST_FOLDED || fold->targets > MOST_FOLDED) {
        return false;
    }
    struct context_guard guard;
    struct lane *lane = lane_enter(batch, home, &guard);
    if (!lane) {
        return true; /* the batch has failed */
    }
    bool suits = kernel_suits(lane, fold);
    batch->failed |= suits && !launch(lane, fold);
    context_leave(&guard);
    return suits;
}
