/* Runs the job again on paper. Each thread gets a new clock, and each call ends once those that it
 * depends on have started and it has spent its own time. With no change the clocks repeat the run.
 */
#include "analysis/memory.h"
#include "analysis/report/history/analyses.h"
#include "common/smaller.h"

#include <stdlib.h>

/* New times may lie before the trace's first event, if the clocks disagree. */
struct clock {
    int64_t *starts; /* of the calls up to `next`, which has not ended */
    uint32_t next;
    int64_t shift; /* of the last end, against the real one */
    double rounding;
};

/* When a call's data could leave: in the real run, and in the new one. */
struct readiness {
    uint64_t real;
    int64_t changed;
};

/* Turns a rank's gaps before one site into its part of an even load. */
struct gap_rule {
    double factor;
    double added;
};

struct rerun {
    const struct history *history;
    enum change change;
    struct clock *clocks;
    struct gap_rule **rules;          /* by rank and share */
    struct readiness *of_collectives; /* `real` is 0 until it is known */
};

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static bool is_in_run(const struct past_thread *thread, uint32_t index)
{
    return index >= thread->first_call && index < thread->end_call;
}

static void start_next_call(struct rerun *rerun, uint32_t number)
{
    const struct past_thread *thread = &rerun->history->threads[number];
    struct clock *clock = &rerun->clocks[number];
    if (clock->next == thread->calls.count) {
        return;
    }
    const struct past_call *call = &thread->calls.items[clock->next];
    if (rerun->change == CHANGE_EVEN_LOAD && is_in_run(thread, clock->next)) {
        struct gap_rule rule = rerun->rules[thread->rank][call->share];
        uint64_t gap = gap_before(thread, clock->next);
        double exact = (double)gap * rule.factor + rule.added + clock->rounding;
        clock->rounding = exact - (double)nearest(exact);
        clock->shift += (int64_t)(nearest(exact) - gap);
    }
    clock->starts[clock->next] = (int64_t)call->start + clock->shift;
}

/* A source that seems to start after the waiter's end, as clocks allow, keeps that distance. */
static struct readiness readiness_of(const struct rerun *rerun, struct call_id id, uint64_t latest)
{
    const struct past_call *call = history_call(rerun->history, id);
    const struct clock *clock = &rerun->clocks[id.thread];
    int64_t start =
        id.index <= clock->next ? clock->starts[id.index] : (int64_t)call->start + clock->shift;
    uint64_t real = smaller(call->start + call->download, latest);
    int64_t lead = (int64_t)(real - call->start);
    bool downloads = rerun->change == CHANGE_EVEN_LOAD;
    return (struct readiness){real, start + (downloads || lead < 0 ? lead : 0)};
}

static struct readiness both(struct readiness a, struct readiness b)
{
    return (struct readiness){larger(a.real, b.real), later(a.changed, b.changed)};
}

static struct readiness readiness_of_members(struct rerun *rerun, uint32_t index, uint64_t latest)
{
    const struct history *history = rerun->history;
    const struct past_collective *collective = &history->collectives.items[index];
    struct readiness *all = &rerun->of_collectives[index];
    if (all->real == 0) {
        all->changed = INT64_MIN;
        for (uint32_t i = 0; i < collective->member_count; i++) {
            struct call_id member = history->members.items[collective->first_member + i];
            *all = both(*all, readiness_of(rerun, member, INT64_MAX));
        }
    }
    uint64_t leaves = rerun->change == CHANGE_EVEN_LOAD ? all->real : collective->last_arrival;
    return collective->member_count == 0
               ? *all
               : (struct readiness){smaller(all->real, latest),
                                    all->changed - (int64_t)excess(leaves, latest)};
}

static void end_call(struct rerun *rerun, struct call_id id)
{
    const struct history *history = rerun->history;
    const struct past_call *call = history_call(history, id);
    struct readiness ready = readiness_of(rerun, id, call->end);
    for (uint32_t at = call->dependency; at != NO_INDEX;
         at = history->dependencies.items[at].next) {
        struct call_id source = history->dependencies.items[at].source;
        ready = both(ready, source.thread == NO_INDEX
                                ? readiness_of_members(rerun, source.index, call->end)
                                : readiness_of(rerun, source, call->end));
    }
    uint64_t own = call->end - ready.real;
    if (rerun->change != CHANGE_EVEN_LOAD) {
        own = excess(own, call->upload);
    }
    if (rerun->change == CHANGE_IDEAL_NETWORK &&
        history_share(history, &history->threads[id.thread], id.index)->site->kind ==
            SITE_COMMUNICATES) {
        own = 0;
    }
    rerun->clocks[id.thread].shift = ready.changed + (int64_t)own - (int64_t)call->end;
}

static uint64_t length_after(struct rerun *rerun, enum change change)
{
    const struct history *history = rerun->history;
    rerun->change = change;
    rerun->of_collectives = new_zeroed(history->collectives.count, sizeof *rerun->of_collectives);
    for (uint32_t i = 0; i < history->thread_count; i++) {
        rerun->clocks[i] = (struct clock){.starts = rerun->clocks[i].starts};
        start_next_call(rerun, i);
    }
    for (size_t i = 0; i < history->order.count; i++) {
        uint32_t number = history->order.items[i];
        struct clock *clock = &rerun->clocks[number];
        if (is_in_run(&history->threads[number], clock->next)) {
            end_call(rerun, (struct call_id){number, clock->next});
        }
        clock->next++;
        start_next_call(rerun, number);
    }
    int64_t end = 0;
    for (uint32_t i = 0; i < history->thread_count; i++) {
        end = later(end, (int64_t)history->threads[i].end + rerun->clocks[i].shift);
    }
    free(rerun->of_collectives);
    return excess((uint64_t)end, history->report->run_begin);
}

/* Until they are turned into rules, the two members hold the gaps' sum and their number. */
static void add_up_gaps(const struct rerun *rerun)
{
    for (uint32_t i = 0; i < rerun->history->thread_count; i++) {
        const struct past_thread *thread = &rerun->history->threads[i];
        for (uint32_t index = thread->first_call; index < thread->end_call; index++) {
            struct gap_rule *sums = &rerun->rules[thread->rank][thread->calls.items[index].share];
            sums->factor += (double)gap_before(thread, index);
            sums->added++;
        }
    }
}

/* By the sites' numbers: the mean of the ranks that come there. */
static double *mean_gaps(const struct rerun *rerun)
{
    const struct map *sites = &rerun->history->report->site_map;
    double *means = new_zeroed(sites->count, sizeof *means);
    size_t cursor = 0;
    for (const struct site *site; (site = map_next(sites, &cursor)) != NULL;) {
        double ranks = 0;
        for (size_t i = 0; i < site->shares.count; i++) {
            const struct share *share = site->shares.items[i];
            means[site->number] += rerun->rules[share->rank][share->number].factor;
            ranks += rerun->rules[share->rank][share->number].added > 0;
        }
        means[site->number] /= ranks > 0 ? ranks : 1;
    }
    return means;
}

/* The work before each site is shared among the ranks that come there. Then each rank's work is
 * scaled to the mean, for ranks that do different things. */
static void make_rules(const struct rerun *rerun)
{
    const struct report *report = rerun->history->report;
    add_up_gaps(rerun);
    double *means = mean_gaps(rerun);
    double *totals = new_zeroed((size_t)report->rank_count, sizeof *totals);
    double all = 0;
    double working = 0;
    for (int rank = 0; rank < report->rank_count; rank++) {
        for (size_t i = 0; i < report->ranks[rank].shares.count; i++) {
            uint32_t site = report->ranks[rank].shares.items[i]->site->number;
            totals[rank] += rerun->rules[rank][i].added > 0 ? means[site] : 0;
        }
        all += totals[rank];
        working += totals[rank] > 0;
    }
    for (int rank = 0; rank < report->rank_count; rank++) {
        double scale = totals[rank] > 0 ? all / working / totals[rank] : 0;
        for (size_t i = 0; i < report->ranks[rank].shares.count; i++) {
            struct gap_rule *rule = &rerun->rules[rank][i];
            double wanted = means[report->ranks[rank].shares.items[i]->site->number] * scale;
            if (rule->added > 0) {
                *rule = rule->factor > 0 ? (struct gap_rule){wanted / rule->factor, 0}
                                         : (struct gap_rule){0, wanted / rule->added};
            }
        }
    }
    free(totals);
    free(means);
}

void what_if_find(const struct history *history)
{
    struct report *report = history->report;
    struct rerun rerun = {
        .history = history,
        .clocks = new_zeroed(history->thread_count, sizeof *rerun.clocks),
        .rules = new_zeroed((size_t)report->rank_count, sizeof(struct gap_rule *)),
    };
    for (uint32_t i = 0; i < history->thread_count; i++) {
        rerun.clocks[i].starts = new_zeroed(history->threads[i].calls.count, sizeof(int64_t));
    }
    for (int rank = 0; rank < report->rank_count; rank++) {
        rerun.rules[rank] = new_zeroed(report->ranks[rank].shares.count, sizeof(struct gap_rule));
    }
    make_rules(&rerun);
    for (enum change change = 0; change < CHANGE_COUNT; change++) {
        report->what_if[change] = length_after(&rerun, change);
    }
    for (uint32_t i = 0; i < history->thread_count; i++) {
        free(rerun.clocks[i].starts);
    }
    for (int rank = 0; rank < report->rank_count; rank++) {
        free(rerun.rules[rank]);
    }
    free(rerun.clocks);
    free(rerun.rules);
}
