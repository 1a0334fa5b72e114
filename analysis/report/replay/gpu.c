/* How long each rank's GPU has been copying for the layer, and working for the program. */
#include "analysis/report/replay/state.h"

/* A moment with copies of several kinds counts for the first, so that the parts add up. */
static struct gpu *advanced(struct replay *replay, int rank)
{
    struct gpu *gpu = &replay->gpus[rank];
    uint64_t passed = replay->now - gpu->since;
    gpu->since = replay->now;
    gpu->clocks.working += gpu->works > 0 ? passed : 0;
    for (enum copy_kind kind = 0; kind < COPY_KIND_COUNT; kind++) {
        if (gpu->copies[kind] > 0) {
            gpu->clocks.copying[kind] += passed;
            gpu->last_copy_end = replay->now;
            break;
        }
    }
    return gpu;
}

static enum copy_kind copy_kind_of(const struct frame *frame)
{
    enum activity activity = frame->region->on_stream;
    return activity == ACTIVITY_KERNEL ? COPY_ON_DEVICE : activity - ACTIVITY_DOWNLOAD;
}

void gpu_work_begin(struct replay *replay, const struct track *track, const struct frame *frame)
{
    if (frame->region->on_stream == ACTIVITY_RANGE) {
        return;
    }
    struct gpu *gpu = advanced(replay, track->lane.rank);
    ++*(track->is_staging ? &gpu->copies[copy_kind_of(frame)] : &gpu->works);
}

void gpu_work_end(struct replay *replay, const struct track *track, const struct frame *frame)
{
    if (frame->region->on_stream == ACTIVITY_RANGE) {
        return;
    }
    struct gpu *gpu = advanced(replay, track->lane.rank);
    if (!track->is_staging) {
        gpu->works--;
        return;
    }
    enum copy_kind kind = copy_kind_of(frame);
    gpu->copies[kind]--;
    volume_add(&replay->report->copies[kind], (struct volume){1, frame->bytes});
    replay->report->copy_time[kind] += track->last_time - frame->start;
}

struct gpu_clocks gpu_read_clocks(struct replay *replay, int rank)
{
    return advanced(replay, rank)->clocks;
}
