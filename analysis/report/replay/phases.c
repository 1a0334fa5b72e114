/* The time in each of the program's named ranges, and how much of it is in MPI. */
#include "analysis/report/efficiency.h"
#include "analysis/report/replay/state.h"
#include "common/smaller.h"

#include <stdlib.h>
#include <string.h>

/* The ranges of one name on one thread. One inside another such is part of the outer one. */
struct phase_share {
    struct phase *phase;
    int rank;
    unsigned depth;
    bool is_selected; /* at its start */
    uint64_t start;   /* on the clock of the thread's selected time */
    struct thread_totals at_start;
    uint64_t time;
    uint64_t in_mpi;
};

struct phase_share *phase_enter(struct replay *replay, const struct track *track, const char *name)
{
    uint64_t hash = hash_bytes(0, name, strlen(name));
    struct phase_share *share =
        map_ensure(&replay->phases, key_of(hash, track->lane.number, 0, 0), sizeof *share);
    if (share->phase == NULL) {
        share->phase = map_ensure(&replay->report->phase_map, hash, sizeof *share->phase);
        share->phase->name = name;
        share->rank = track->lane.rank;
    }
    if (share->depth++ == 0) {
        share->start = track->selected_time;
        share->is_selected = track_is_selected(replay, track);
        share->at_start = track->totals;
    }
    return share;
}

void phase_leave(const struct track *track, struct phase_share *share)
{
    if (share == NULL || --share->depth > 0) {
        return;
    }
    struct phase *phase = share->phase;
    uint64_t time = track->selected_time - share->start;
    uint64_t in_mpi = track->totals.in_mpi - share->at_start.in_mpi;
    phase->count += share->is_selected || time > 0;
    phase->time += time;
    phase->longest = larger(phase->longest, time);
    phase->calls += track->totals.calls - share->at_start.calls;
    phase->in_mpi += in_mpi;
    share->time += time;
    share->in_mpi += in_mpi;
}

void phase_select(struct replay *replay, struct track *track, bool enters)
{
    unsigned *threads = &replay->gpus[track->lane.rank].threads_in_phase;
    replay->report->has_phase = true;
    track->phase_depth += enters ? 1 : -1U;
    *threads += enters ? 1 : -1U;
}

/* A rank counts with its thread that is longest in the phase. */
void phases_finish(struct replay *replay)
{
    struct map longest = {0};
    size_t cursor = 0;
    for (struct phase_share *share; (share = map_next(&replay->phases, &cursor)) != NULL;) {
        uint64_t key = key_of((uintptr_t)share->phase, (uint64_t)share->rank, 0, 0);
        const struct phase_share *other = map_get(&longest, key);
        need_memory((other != NULL && other->time >= share->time) || map_put(&longest, key, share));
    }
    cursor = 0;
    for (const struct phase_share *share; (share = map_next(&longest, &cursor)) != NULL;) {
        usage_add(&share->phase->usage, excess(share->time, share->in_mpi), share->time);
    }
    map_clear(&longest);
    map_free_all(&replay->phases, NULL);
}
