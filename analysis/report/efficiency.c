#include "analysis/report/efficiency.h"

#include "common/smaller.h"

void usage_add(struct usage *usage, uint64_t useful, uint64_t elapsed)
{
    usage->ranks++;
    usage->useful += useful;
    usage->most_useful = larger(usage->most_useful, useful);
    usage->elapsed = larger(usage->elapsed, larger(elapsed, useful));
}

static double fraction(double part, uint64_t whole)
{
    return whole > 0 ? part / (double)whole : 1;
}

struct efficiency efficiency_of(struct usage usage, const uint64_t *ideal)
{
    if (usage.elapsed == 0) {
        return (struct efficiency){0};
    }
    double mean = (double)usage.useful / (double)usage.ranks;
    /* With threads, the replay may miss a part of a rank's time outside MPI. */
    uint64_t fastest = ideal ? smaller(larger(*ideal, usage.most_useful), usage.elapsed) : 0;
    return (struct efficiency){
        .is_known = true,
        .has_ideal = ideal != NULL,
        .parallel = fraction(mean, usage.elapsed),
        .load_balance = fraction(mean, usage.most_useful),
        .communication = fraction((double)usage.most_useful, usage.elapsed),
        .serialisation = fraction((double)usage.most_useful, fastest),
        .transfer = fraction((double)fastest, usage.elapsed),
    };
}

void efficiency_measure(struct report *report)
{
    struct usage usage = {0};
    for (int i = 0; i < report->rank_count; i++) {
        const struct rank *rank = &report->ranks[i];
        if (rank->active_time > 0 && report->has_summary) {
            usage_add(&usage, rank_time_outside(rank), rank->active_time);
        } else if (rank->active_time > 0) {
            usage_add(&usage, rank->useful_time, report->run_time);
        }
    }
    report->run_time = report->has_summary ? usage.elapsed : report->run_time;
    if (!report_lacks_calls(report)) {
        report->efficiency = efficiency_of(
            usage, report->has_whole_history ? &report->what_if[CHANGE_IDEAL_NETWORK] : NULL);
    }
}
