#include "analysis/report/history/profile.h"

#include "analysis/memory.h"
#include "common/smaller.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_STRIDE 32

static uint64_t overlap(uint64_t start, uint64_t end, uint64_t from, uint64_t to)
{
    return excess(smaller(end, to), larger(start, from));
}

uint64_t wait_within(const struct past_call *call, uint64_t from, uint64_t to)
{
    return overlap(call->start, call->start + call->wait, from, to);
}

static struct site_time time_within(const struct past_thread *thread, uint32_t index, uint64_t from,
                                    uint64_t to)
{
    const struct past_call *call = &thread->calls.items[index];
    return (struct site_time){overlap(gap_start(thread, index), call->start, from, to),
                              overlap(call->start + call->wait, call->end, from, to)};
}

static void add_time(struct profile *profile, struct share *share, struct site_time time)
{
    struct site_time *sum = &profile->times[share->site->number];
    if (site_time_sum(*sum) == 0 && site_time_sum(time) > 0) {
        need_memory(ARRAY_PUSH(&profile->shares, share));
    }
    site_time_add(sum, time);
}

/* A row of totals has one for each share, and then the waits. There is a row for every so many
 * calls, which keeps the rows smaller than the calls. */
static size_t row_length(const struct history *history, const struct past_thread *thread)
{
    return history->report->ranks[thread->rank].shares.count + 1;
}

static size_t stride_of(const struct history *history, const struct past_thread *thread)
{
    return larger(2 * row_length(history, thread), LEAST_STRIDE);
}

static struct site_time *make_totals(const struct history *history,
                                     const struct past_thread *thread)
{
    size_t length = row_length(history, thread);
    size_t stride = stride_of(history, thread);
    struct site_time *totals = new_zeroed((thread->end_call / stride + 2) * length, sizeof *totals);
    for (uint32_t i = thread->first_call; i < thread->end_call; i++) {
        struct site_time *row = &totals[(i / stride + 1) * length];
        if (i % stride == 0) {
            memcpy(row, row - length, length * sizeof *row);
        }
        site_time_add(&row[thread->calls.items[i].share], time_within(thread, i, 0, UINT64_MAX));
        row[length - 1].inside += thread->calls.items[i].wait;
    }
    return totals;
}

static void add_rows(struct profile *profile, struct profiler *profiler, uint32_t number,
                     size_t first_row, size_t last_row)
{
    const struct history *history = profiler->history;
    const struct past_thread *thread = &history->threads[number];
    if (profiler->totals[number] == NULL) {
        profiler->totals[number] = make_totals(history, thread);
    }
    size_t length = row_length(history, thread);
    const struct site_time *first = &profiler->totals[number][first_row * length];
    const struct site_time *last = &profiler->totals[number][last_row * length];
    for (size_t i = 0; i + 1 < length; i++) {
        add_time(profile, history->report->ranks[thread->rank].shares.items[i],
                 site_time_excess(last[i], first[i]));
    }
    profile->waiting += last[length - 1].inside - first[length - 1].inside;
}

void profile_take(struct profile *profile, struct profiler *profiler, uint32_t thread,
                  uint64_t from, uint64_t to)
{
    while (profile->shares.count > 0) {
        profile->times[profile->shares.items[--profile->shares.count]->site->number] =
            (struct site_time){0};
    }
    const struct past_thread *own = &profiler->history->threads[thread];
    uint32_t first = first_call_ending_after(own, from);
    uint32_t last = from < to ? first_call_ending_after(own, to - 1) : first;
    profile->waiting = 0;
    profile->first_call = first;
    profile->end_call = (uint32_t)smaller(last + 1, own->end_call);
    size_t stride = stride_of(profiler->history, own);
    size_t first_row = first / stride + 1;
    size_t last_row = last / stride;
    for (uint32_t i = first; i < profile->end_call; i++) {
        if (i == first_row * stride && last_row > first_row) {
            add_rows(profile, profiler, thread, first_row, last_row);
            i = (uint32_t)(last_row * stride) - 1;
            continue;
        }
        add_time(profile, history_share(profiler->history, own, i), time_within(own, i, from, to));
        profile->waiting += wait_within(&own->calls.items[i], from, to);
    }
}

struct profile profile_new(const struct history *history)
{
    return (struct profile){
        .times = new_zeroed(history->report->site_map.count, sizeof(struct site_time))};
}

void profile_free(struct profile *profile)
{
    free(profile->times);
    free(profile->shares.items);
}

struct profiler profiler_new(const struct history *history)
{
    return (struct profiler){history,
                             new_zeroed(history->thread_count, sizeof(struct site_time *))};
}

void profiler_free(struct profiler *profiler)
{
    for (uint32_t i = 0; i < profiler->history->thread_count; i++) {
        free(profiler->totals[i]);
    }
    free(profiler->totals);
}
