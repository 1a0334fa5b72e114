#include "analysis/report/history/even_load.h"

#include "analysis/memory.h"

#include <stdlib.h>

/* Turns a rank's gaps before one site into its part of an even load. */
struct gap_rule {
    double factor;
    double added;
    uint32_t seen;
    const double *means; /* the site's, which take the place of the gaps */
};

/* The gaps before one site, over the ranks that come there. */
struct site_load {
    double mean_sum;
    double ranks;
    double *means; /* of the first gaps, the second and so on; null if their numbers differ */
};

struct even_load {
    const struct history *history;
    struct gap_rule **rules; /* by rank and share */
    struct site_load *loads; /* by the sites' numbers */
};

static uint64_t selected_gap(const struct even_load *even, const struct past_thread *thread,
                             uint32_t index)
{
    return history_selected(even->history, thread, gap_start(thread, index),
                            thread->calls.items[index].start);
}

static bool counts_for_load(const struct even_load *even, const struct past_thread *thread,
                            uint32_t index)
{
    return selection_is_all(&even->history->report->selection) ||
           selected_gap(even, thread, index) > 0;
}

/* Until they are turned into rules, the two members hold the gaps' sum and their number. */
static void add_up_gaps(const struct even_load *even)
{
    for (uint32_t i = 0; i < even->history->thread_count; i++) {
        const struct past_thread *thread = &even->history->threads[i];
        for (uint32_t index = thread->first_call; index < thread->end_call; index++) {
            struct gap_rule *sums = &even->rules[thread->rank][thread->calls.items[index].share];
            sums->factor += (double)selected_gap(even, thread, index);
            sums->added += counts_for_load(even, thread, index);
        }
    }
}

static struct site_load load_at(const struct even_load *even, const struct site *site)
{
    double sum = 0;
    double ranks = 0;
    double gaps = 0;
    bool are_alike = true;
    for (size_t i = 0; i < site->shares.count; i++) {
        const struct share *share = site->shares.items[i];
        struct gap_rule sums = even->rules[share->rank][share->number];
        if (sums.added > 0) {
            sum += sums.factor;
            are_alike &= ranks++ == 0 || sums.added == gaps;
            gaps = sums.added;
        }
    }
    struct site_load load = {.mean_sum = ranks > 0 ? sum / ranks : 0};
    if (are_alike && ranks > 1) {
        load.means = new_zeroed((size_t)gaps, sizeof *load.means);
        load.ranks = ranks;
    }
    return load;
}

/* A rank's threads follow each other here. */
static void find_means(const struct even_load *even)
{
    const struct history *history = even->history;
    for (uint32_t i = 0; i < history->thread_count; i++) {
        const struct past_thread *thread = &history->threads[i];
        for (uint32_t index = thread->first_call; index < thread->end_call; index++) {
            const struct site_load *load =
                &even->loads[history_share(history, thread, index)->site->number];
            struct gap_rule *rule = &even->rules[thread->rank][thread->calls.items[index].share];
            if (load->means != NULL && counts_for_load(even, thread, index)) {
                load->means[rule->seen++] +=
                    (double)selected_gap(even, thread, index) / load->ranks;
            }
        }
    }
}

/* The work before each site is shared among the ranks that come there. Then each rank's work is
 * scaled to the mean, for ranks that do different things. */
static void make_rules(const struct even_load *even)
{
    const struct report *report = even->history->report;
    double *totals = new_zeroed((size_t)report->rank_count, sizeof *totals);
    double all = 0;
    double working = 0;
    for (int rank = 0; rank < report->rank_count; rank++) {
        for (size_t i = 0; i < report->ranks[rank].shares.count; i++) {
            uint32_t site = report->ranks[rank].shares.items[i]->site->number;
            totals[rank] += even->rules[rank][i].added > 0 ? even->loads[site].mean_sum : 0;
        }
        all += totals[rank];
        working += totals[rank] > 0;
    }
    for (int rank = 0; rank < report->rank_count; rank++) {
        double scale = totals[rank] > 0 ? all / working / totals[rank] : 0;
        for (size_t i = 0; i < report->ranks[rank].shares.count; i++) {
            struct gap_rule *rule = &even->rules[rank][i];
            const struct site_load *load =
                &even->loads[report->ranks[rank].shares.items[i]->site->number];
            double wanted = load->mean_sum * scale;
            if (load->means != NULL) {
                *rule = (struct gap_rule){scale, .means = load->means};
            } else if (rule->factor > 0) {
                *rule = (struct gap_rule){.factor = wanted / rule->factor};
            } else if (rule->added > 0) {
                *rule = (struct gap_rule){.added = wanted / rule->added};
            }
        }
    }
    free(totals);
}

struct even_load *even_load_new(const struct history *history)
{
    const struct report *report = history->report;
    struct even_load *even = new_zeroed(1, sizeof *even);
    *even = (struct even_load){history,
                               new_zeroed((size_t)report->rank_count, sizeof(struct gap_rule *)),
                               new_zeroed(report->site_map.count, sizeof *even->loads)};
    for (int rank = 0; rank < report->rank_count; rank++) {
        even->rules[rank] = new_zeroed(report->ranks[rank].shares.count, sizeof(struct gap_rule));
    }
    add_up_gaps(even);
    size_t cursor = 0;
    for (const struct site *site; (site = map_next(&report->site_map, &cursor)) != NULL;) {
        even->loads[site->number] = load_at(even, site);
    }
    find_means(even);
    make_rules(even);
    return even;
}

void even_load_free(struct even_load *even)
{
    const struct report *report = even->history->report;
    for (int rank = 0; rank < report->rank_count; rank++) {
        free(even->rules[rank]);
    }
    for (size_t i = 0; i < report->site_map.count; i++) {
        free(even->loads[i].means);
    }
    free(even->rules);
    free(even->loads);
    free(even);
}

double even_load_change(struct even_load *even, const struct past_thread *thread, uint32_t index)
{
    if (!counts_for_load(even, thread, index)) {
        return 0;
    }
    struct gap_rule *rule = &even->rules[thread->rank][thread->calls.items[index].share];
    double gap = (double)selected_gap(even, thread, index);
    return (rule->means != NULL ? rule->means[rule->seen++] : gap) * rule->factor + rule->added -
           gap;
}
