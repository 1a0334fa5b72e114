#include "analysis/report/causes.h"

#include "analysis/memory.h"
#include "common/smaller.h"

#include <stdlib.h>

static int compare_root_causes(const void *one, const void *other)
{
    const struct share *a = *(struct share *const *)one;
    const struct share *b = *(struct share *const *)other;
    int order = larger_first(share_delay_cost(a), share_delay_cost(b));
    order = order != 0 ? order : a->rank - b->rank;
    return order != 0 ? order : larger_first(b->number, a->number);
}

static int compare_path_parts(const void *one, const void *other)
{
    const struct path_part *a = one;
    const struct path_part *b = other;
    int order = larger_first(site_time_sum(a->time), site_time_sum(b->time));
    return order != 0 ? order : larger_first(b->site->number, a->site->number);
}

/* The path's time at the share's site that the share's rank spends there too. */
static uint64_t matched_time(const struct path_part *part, const struct share *share)
{
    struct site_time own = costs_without_waits(&share->costs);
    return smaller(part->time.before, own.before) + smaller(part->time.inside, own.inside);
}

/* Each rank's waits are shared among the sites by how much longer the path spends there than the
 * rank does. That is the path's whole time at every site, less what the rank matches. */
static void share_out_waits(const struct report *report, struct path_part *parts, uint64_t length)
{
    double rate_of_all = 0;
    for (int i = 0; i < report->rank_count; i++) {
        const struct rank *rank = &report->ranks[i];
        uint64_t unmatched = length;
        for (size_t k = 0; k < rank->shares.count; k++) {
            const struct share *share = rank->shares.items[k];
            unmatched -= matched_time(&parts[share->site->number], share);
        }
        double rate = unmatched > 0 ? (double)costs_waiting(&rank->costs) / (double)unmatched : 0;
        rate_of_all += rate;
        for (size_t k = 0; k < rank->shares.count; k++) {
            const struct share *share = rank->shares.items[k];
            struct path_part *part = &parts[share->site->number];
            part->imbalance -= rate * (double)matched_time(part, share);
        }
    }
    for (size_t i = 0; i < report->site_map.count; i++) {
        parts[i].imbalance += rate_of_all * (double)site_time_sum(parts[i].time);
    }
}

void causes_list(struct report *report)
{
    struct path_part *parts = new_zeroed(report->site_map.count, sizeof *parts);
    uint64_t length = 0;
    for (int i = 0; i < report->rank_count; i++) {
        for (size_t k = 0; k < report->ranks[i].shares.count; k++) {
            struct share *share = report->ranks[i].shares.items[k];
            struct path_part *part = &parts[share->site->number];
            if (part->site == NULL ||
                site_time_sum(share->on_path) > site_time_sum(part->longest->on_path)) {
                part->site = share->site;
                part->longest = share;
            }
            site_time_add(&part->time, share->on_path);
            part->for_gpu += share->on_path_for_gpu;
            length += site_time_sum(share->on_path);
            need_memory(share_delay_cost(share) == 0 || ARRAY_PUSH(&report->root_causes, share));
        }
    }
    share_out_waits(report, parts, length);
    for (size_t i = 0; i < report->site_map.count; i++) {
        need_memory(site_time_sum(parts[i].time) == 0 ||
                    ARRAY_PUSH(&report->critical_path, parts[i]));
    }
    free(parts);
    ARRAY_SORT(&report->root_causes, compare_root_causes);
    ARRAY_SORT(&report->critical_path, compare_path_parts);
}
