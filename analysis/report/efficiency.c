#include "analysis/report/efficiency.h"

#include "analysis/memory.h"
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

static struct node_balance balance_of_nodes(const struct report *report, struct usage job)
{
    struct map nodes = {0};
    for (int i = 0; i < report->rank_count; i++) {
        if (report->ranks[i].active_time > 0) {
            usage_add(map_ensure(&nodes, report->ranks[i].node, sizeof job),
                      report->ranks[i].useful_time, 0);
        }
    }
    uint64_t highest_mean = 0;
    size_t cursor = 0;
    for (const struct usage *node; (node = map_next(&nodes, &cursor)) != NULL;) {
        highest_mean = larger(highest_mean, node->useful / node->ranks);
    }
    map_free_all(&nodes, NULL);
    uint64_t mean = job.useful / larger(job.ranks, 1);
    return (struct node_balance){true, fraction((double)mean, highest_mean),
                                 fraction((double)highest_mean, job.most_useful)};
}

/* As TALP defines them. */
static struct gpu_efficiency efficiency_of_gpus(const struct report *report, struct usage job)
{
    struct usage kernels = {0};
    for (size_t i = 0; i < report->devices.count; i++) {
        const struct device *device = report->devices.items[i];
        if (device->is_observed) {
            usage_add(&kernels, device->kernel_time, device->busy_time);
        }
    }
    if (kernels.elapsed == 0) {
        return (struct gpu_efficiency){0};
    }
    uint64_t waiting = 0;
    for (int i = 0; i < report->rank_count; i++) {
        waiting += smaller(report->ranks[i].gpu_wait_time, report->ranks[i].useful_time);
    }
    double mean = (double)kernels.useful / (double)kernels.ranks;
    uint64_t run = larger(report->run_time, kernels.elapsed);
    return (struct gpu_efficiency){
        .is_known = true,
        .has_offload = report->has_gpu_waits,
        .offload = fraction((double)excess(job.useful, waiting), job.useful),
        .parallel = fraction(mean, run),
        .load_balance = fraction(mean, kernels.most_useful),
        .communication = fraction((double)kernels.most_useful, kernels.elapsed),
        .orchestration = fraction((double)kernels.elapsed, run),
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
    if (report->efficiency.is_known && !report->has_summary) {
        report->node_balance =
            report->has_nodes ? balance_of_nodes(report, usage) : (struct node_balance){0};
        report->gpu_efficiency = efficiency_of_gpus(report, usage);
    }
}
