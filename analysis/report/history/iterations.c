/* Finds the program's main loop from the calls that repeat, and its iterations that were slow. */
#include "analysis/memory.h"
#include "analysis/report/history/analyses.h"
#include "analysis/report/history/profile.h"
#include "common/smaller.h"

#include <stdlib.h>

#define LEAST_ITERATIONS 5
#define MOST_SLOW 10
#define SLOW_FACTOR 2
#define LEAST_PERCENT_LOST 1
#define MOST_INNER_TURNS 64
#define SAMPLED_ITERATIONS 15

/* One site's calls on a thread. */
struct repetition {
    uint32_t count;
    uint32_t first;
    uint32_t last;
};

/* An iteration ends with a call at the last of the loop's sites. */
struct loop {
    uint32_t count; /* 0: there is none */
    uint32_t first_call;
    uint32_t last_share;
};

static uint64_t span_of(const struct past_thread *thread, struct repetition calls)
{
    return calls.count < LEAST_ITERATIONS
               ? 0
               : thread->calls.items[calls.last].end - thread->calls.items[calls.first].start;
}

static int compare_repetitions(const void *one, const void *other)
{
    const struct repetition *a = one;
    const struct repetition *b = other;
    int order = larger_first(b->count, a->count);
    return order != 0 ? order : larger_first(b->first, a->first);
}

/* Of the sites that are called over most of the run, the largest group with one count is the loop.
 * The others belong to inner loops, or are called only now and then. */
static struct loop loop_of(const struct history *history, const struct past_thread *thread)
{
    size_t share_count = history->report->ranks[thread->rank].shares.count;
    struct repetition *sites = new_zeroed(share_count, sizeof *sites);
    uint64_t widest = 0;
    for (uint32_t i = thread->first_call; i < thread->end_call; i++) {
        struct repetition *site = &sites[thread->calls.items[i].share];
        *site = (struct repetition){site->count + 1, site->count > 0 ? site->first : i, i};
        widest = larger(widest, span_of(thread, *site));
    }
    size_t kept = 0;
    for (size_t i = 0; i < share_count; i++) {
        if (span_of(thread, sites[i]) > widest / 2) {
            sites[kept++] = sites[i];
        }
    }
    qsort(sites, kept, sizeof *sites, compare_repetitions);
    struct loop loop = {0};
    for (size_t i = 0, first = 0, most = 0; i < kept; i++) {
        first = sites[i].count == sites[first].count ? first : i;
        if (i + 1 - first > most) {
            most = i + 1 - first;
            loop = (struct loop){sites[i].count, sites[first].first,
                                 thread->calls.items[sites[i].first].share};
        }
    }
    free(sites);
    return loop;
}

/* Each iteration is as long as on the thread where it is longest. */
static void time_iterations(const struct past_thread *thread, struct loop loop, uint32_t turns,
                            struct iteration *all)
{
    uint64_t start = thread->calls.items[loop.first_call].start;
    for (uint32_t i = loop.first_call, number = 0, turn = 0; i < thread->end_call; i++) {
        const struct past_call *call = &thread->calls.items[i];
        if (call->share == loop.last_share && ++turn % turns == 0) {
            if (call->end - start >= all[number].time) {
                all[number] = (struct iteration){number + 1, start, call->end - start, NULL};
            }
            start = call->end;
            number++;
        }
    }
}

static int compare_iterations(const void *one, const void *other)
{
    const struct iteration *a = one;
    const struct iteration *b = other;
    int order = larger_first(a->time, b->time);
    return order != 0 ? order : larger_first(b->number, a->number);
}

/* Whether one of every so many turns has nearly all the time. Turns that are too short to
 * matter may seem to by chance. */
static bool repeats_after(const struct iteration *turns, uint32_t count, uint32_t period)
{
    size_t samples = smaller(count / period, SAMPLED_ITERATIONS);
    uint64_t sum = 0;
    uint64_t longest = 0;
    for (uint32_t place = 0; place < period; place++) {
        struct iteration some[SAMPLED_ITERATIONS];
        for (size_t i = 0; i < samples; i++) {
            some[i] = turns[i * period + place];
        }
        qsort(some, samples, sizeof *some, compare_iterations);
        sum += some[samples / 2].time;
        longest = larger(longest, some[samples / 2].time);
    }
    uint64_t whole = turns[count - 1].start + turns[count - 1].time - turns[0].start;
    return longest > 4 * (sum - longest) && longest * (count / period) > whole / 4;
}

/* A thread's only calls may be in an inner loop, such as one over its peers. */
static uint32_t turns_per_iteration(const struct past_thread *thread, struct loop loop)
{
    struct iteration *turns = new_zeroed(loop.count, sizeof *turns);
    time_iterations(thread, loop, 1, turns);
    uint32_t found = 1;
    for (uint32_t period = 2; period <= MOST_INNER_TURNS && found == 1; period++) {
        if (loop.count % period == 0 && loop.count / period >= LEAST_ITERATIONS &&
            repeats_after(turns, loop.count, period)) {
            found = period;
        }
    }
    free(turns);
    return found;
}

/* The rank and site whose time without waits is furthest above their mean for an iteration. */
static const struct share *cause_of(const struct history *history, struct profiler *profiler,
                                    const struct iteration *slow)
{
    struct profile profile = profile_new(history);
    const struct share *cause = NULL;
    uint64_t most = 0;
    for (uint32_t i = 0; i < history->thread_count; i++) {
        if (!history->threads[i].has_begun) {
            continue;
        }
        profile_take(&profile, profiler, i, slow->start, slow->start + slow->time);
        for (size_t k = 0; k < profile.shares.count; k++) {
            const struct share *share = profile.shares.items[k];
            uint64_t usual = site_time_sum(costs_without_waits(&share->costs)) /
                             history->report->iterations.count;
            uint64_t more = excess(site_time_sum(profile.times[share->site->number]), usual);
            cause = more > most ? share : cause;
            most = larger(more, most);
        }
    }
    profile_free(&profile);
    return cause;
}

static void list_slow_ones(const struct history *history, struct iteration *all)
{
    struct report *report = history->report;
    struct iterations *found = &report->iterations;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < found->count; i++) {
        if (selection_overlap(&report->selection, all[i].start, all[i].start + all[i].time) * 2 >=
            all[i].time) {
            all[kept++] = all[i];
        }
    }
    found->count = kept;
    qsort(all, found->count, sizeof *all, compare_iterations);
    found->median = all[found->count / 2].time;
    struct profiler profiler = profiler_new(history);
    for (size_t i = 0; i < smaller(kept, MOST_SLOW) && all[i].time > SLOW_FACTOR * found->median &&
                       all[i].time - found->median >= report->run_time / 100 * LEAST_PERCENT_LOST;
         i++) {
        all[i].cause = cause_of(history, &profiler, &all[i]);
        need_memory(ARRAY_PUSH(&found->slow, all[i]));
    }
    profiler_free(&profiler);
}

/* The first thread that has a loop gives the count, and all whose loops have that count are timed.
 */
void iterations_find(const struct history *history)
{
    struct iterations *found = &history->report->iterations;
    struct iteration *all = NULL;
    for (uint32_t i = 0; i < history->thread_count; i++) {
        const struct past_thread *thread = &history->threads[i];
        struct loop loop = thread->has_begun ? loop_of(history, thread) : (struct loop){0};
        uint32_t turns = loop.count > found->count ? turns_per_iteration(thread, loop) : 1;
        if (all == NULL && loop.count > 0) {
            found->count = loop.count / turns;
            all = new_zeroed(found->count, sizeof *all);
            found->site = history->report->ranks[thread->rank].shares.items[loop.last_share]->site;
        }
        if (all != NULL && loop.count / turns == found->count) {
            time_iterations(thread, loop, turns, all);
        }
    }
    if (all != NULL) {
        list_slow_ones(history, all);
    }
    free(all);
}
