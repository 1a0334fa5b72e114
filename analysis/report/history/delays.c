/* Delay costs, after Böhme, Geimer, Wolf and Arnold. A wait is charged to what the late thread did
 * more of than the waiting one since they last synchronised, and to its own waits in that time.
 * Going backwards through the waits passes those charges on to the code that began the chain. */
#include "analysis/memory.h"
#include "analysis/report/history/analyses.h"
#include "analysis/report/history/profile.h"
#include "common/smaller.h"

#include <stdlib.h>
#include <string.h>

#define RECENT_COMMS 8

/* A thread's last collective on each of the communicators that it has used last, the latest first.
 */
struct recent_collectives {
    struct {
        uint32_t comm_id;
        uint64_t moment;
    } of[RECENT_COMMS];
};

/* What later waits have passed to a thread's waits, for each nanosecond of them. A call's rate is
 * the sum of the changes from it to the thread's end, so a long stretch is two changes. */
struct passed_costs {
    double *changes; /* null until there is one */
    uint32_t summed_from;
    double sum;
};

struct delays {
    struct history *history;
    struct passed_costs *passed; /* by thread */
    struct profiler profiler;
    struct profile late;
    struct profile early;
};

static int compare_waits(const void *one, const void *other)
{
    const struct past_wait *a = one;
    const struct past_wait *b = other;
    int order = larger_first(b->until, a->until);
    return order != 0 ? order : larger_first(a->length, b->length);
}

static int compare_collectives(const void *one, const void *other)
{
    return larger_first(((const struct past_collective *)other)->last_arrival,
                        ((const struct past_collective *)one)->last_arrival);
}

static void note_collective(const struct history *history, const struct past_collective *collective,
                            struct recent_collectives *recent)
{
    for (uint32_t i = 0; collective->synchronises && i < collective->member_count; i++) {
        struct recent_collectives *own =
            &recent[history->members.items[collective->first_member + i].thread];
        size_t at = 0;
        while (at + 1 < RECENT_COMMS && own->of[at].comm_id != collective->comm_id) {
            at++;
        }
        memmove(&own->of[1], &own->of[0], at * sizeof own->of[0]);
        own->of[0].comm_id = collective->comm_id;
        own->of[0].moment = collective->last_arrival;
    }
}

static uint64_t last_common_collective(const struct recent_collectives *a,
                                       const struct recent_collectives *b)
{
    for (size_t i = 0; i < RECENT_COMMS && a->of[i].moment > 0; i++) {
        for (size_t j = 0; j < RECENT_COMMS; j++) {
            if (a->of[i].comm_id == b->of[j].comm_id && a->of[i].moment == b->of[j].moment) {
                return a->of[i].moment;
            }
        }
    }
    return 0;
}

/* Two threads synchronise when one's wait for the other ends, and in a collective that holds both.
 */
static void find_synchronisations(struct history *history)
{
    ARRAY_SORT(&history->waits, compare_waits);
    /* Dependencies name collectives by their places, so those must stay. */
    size_t count = history->collectives.count;
    struct past_collective *collectives = new_zeroed(count, sizeof *collectives);
    for (size_t i = 0; i < count; i++) {
        collectives[i] = history->collectives.items[i];
    }
    qsort(collectives, count, sizeof *collectives, compare_collectives);
    struct recent_collectives *recent = new_zeroed(history->thread_count, sizeof *recent);
    struct map last_wait_by_pair = {0};
    size_t noted = 0;
    for (size_t i = 0; i < history->waits.count; i++) {
        struct past_wait *wait = &history->waits.items[i];
        while (noted < count && collectives[noted].last_arrival < wait->until) {
            note_collective(history, &collectives[noted++], recent);
        }
        uint32_t a = wait->waiter.thread;
        uint32_t b = wait->source.thread;
        uint64_t pair = smaller(a, b) << 32 | larger(a, b);
        const struct past_wait *last = map_get(&last_wait_by_pair, pair);
        wait->since =
            larger(last != NULL ? last->until : 0, last_common_collective(&recent[a], &recent[b]));
        need_memory(map_put(&last_wait_by_pair, pair, wait));
    }
    map_clear(&last_wait_by_pair);
    free(recent);
    free(collectives);
}

static void change_rate(struct passed_costs *passed, uint32_t index, double change)
{
    *(index >= passed->summed_from ? &passed->sum : &passed->changes[index]) += change;
}

static void pass_to_calls(struct passed_costs *passed, uint32_t first, uint32_t end, double rate)
{
    if (first < end) {
        change_rate(passed, end - 1, rate);
    }
    if (first < end && first > 0) {
        change_rate(passed, first - 1, -rate);
    }
}

/* A thread's calls are asked for from the last to the first. */
static double rate_passed_to(struct passed_costs *passed, uint32_t index)
{
    while (passed->changes != NULL && passed->summed_from > index) {
        passed->sum += passed->changes[--passed->summed_from];
    }
    return passed->sum > 0 ? passed->sum : 0;
}

static void pass_to_waits(struct delays *delays, const struct past_wait *wait, double rate)
{
    const struct past_thread *thread = &delays->history->threads[wait->source.thread];
    struct passed_costs *passed = &delays->passed[wait->source.thread];
    if (passed->changes == NULL) {
        passed->changes = new_zeroed(thread->calls.count, sizeof *passed->changes);
        passed->summed_from = (uint32_t)thread->calls.count;
    }
    uint32_t first = delays->late.first_call;
    uint32_t last = delays->late.end_call - 1;
    pass_to_calls(passed, first + 1, last, rate);
    /* The waits at the two ends may lie partly outside. */
    for (uint32_t i = first; i <= last; i += (uint32_t)larger(last - first, 1)) {
        const struct past_call *call = &thread->calls.items[i];
        uint64_t within = wait_within(call, wait->since, wait->until);
        if (within > 0) {
            pass_to_calls(passed, i, i + 1, rate * (double)within / (double)call->wait);
        }
    }
}

static struct site_time delay_at(const struct delays *delays, const struct share *share)
{
    uint32_t site = share->site->number;
    return site_time_excess(delays->late.times[site], delays->early.times[site]);
}

/* A wait outside the selection costs nothing itself, but passes on what selected ones give it. */
static double selected_fraction(const struct history *history, struct call_id waiter)
{
    const struct past_call *call = history_call(history, waiter);
    return (double)history_selected(history, &history->threads[waiter.thread], call->start,
                                    call->start + call->wait) /
           (double)call->wait;
}

static void charge(struct delays *delays, const struct past_wait *wait)
{
    struct profile *late = &delays->late;
    profile_take(late, &delays->profiler, wait->source.thread, wait->since, wait->until);
    profile_take(&delays->early, &delays->profiler, wait->waiter.thread, wait->since,
                 history_call(delays->history, wait->waiter)->start);
    uint64_t explained = late->waiting;
    for (size_t i = 0; i < late->shares.count; i++) {
        explained += site_time_sum(delay_at(delays, late->shares.items[i]));
    }
    if (explained == 0) {
        return;
    }
    double direct = (double)smaller(wait->length, explained) / (double)explained *
                    selected_fraction(delays->history, wait->waiter);
    double spread = rate_passed_to(&delays->passed[wait->waiter.thread], wait->waiter.index) *
                    (double)wait->length / (double)explained;
    for (size_t i = 0; i < late->shares.count; i++) {
        struct share *share = late->shares.items[i];
        struct site_time delay = delay_at(delays, share);
        share->delay_cost.direct += (double)site_time_sum(delay) * direct;
        share->delay_cost.spread += (double)site_time_sum(delay) * spread;
        share->delay_cost.inside += (double)delay.inside * (direct + spread);
    }
    if (late->waiting > 0) {
        pass_to_waits(delays, wait, direct + spread);
    }
}

void delays_find(struct history *history)
{
    find_synchronisations(history);
    struct delays delays = {history, new_zeroed(history->thread_count, sizeof *delays.passed),
                            profiler_new(history), profile_new(history), profile_new(history)};
    for (size_t i = history->waits.count; i > 0; i--) {
        charge(&delays, &history->waits.items[i - 1]);
    }
    for (uint32_t i = 0; i < history->thread_count; i++) {
        free(delays.passed[i].changes);
    }
    free(delays.passed);
    profiler_free(&delays.profiler);
    profile_free(&delays.late);
    profile_free(&delays.early);
}
