#include "analysis/report/output/json_causes.h"

#include "analysis/report/efficiency.h"
#include "analysis/report/output/json_place.h"
#include "common/smaller.h"

static void write_efficiency(struct json *json, struct efficiency efficiency)
{
    if (json_open_if(json, "efficiency", '{', efficiency.is_known)) {
        json_fraction_if(json, "parallel", true, efficiency.parallel);
        json_fraction_if(json, "load_balance", true, efficiency.load_balance);
        json_fraction_if(json, "communication", true, efficiency.communication);
        json_fraction_if(json, "serialisation", efficiency.has_ideal, efficiency.serialisation);
        json_fraction_if(json, "transfer", efficiency.has_ideal, efficiency.transfer);
        json_close(json, '}');
    }
}

static void write_what_if(struct json *json, const struct report *report)
{
    if (json_open_if(json, "what_if", '{', report->has_whole_history)) {
        json_number_if(json, "no_staging_ns", !report->is_foreign,
                       report->what_if[CHANGE_NO_STAGING]);
        json_number(json, "ideal_network_ns", report->what_if[CHANGE_IDEAL_NETWORK]);
        json_number(json, "even_load_ns", report->what_if[CHANGE_EVEN_LOAD]);
        json_close(json, '}');
    }
}

static void write_root_causes(struct json *json, const struct report *report, size_t rows)
{
    if (!json_open_if(json, "root_causes", '[', report->has_history)) {
        return;
    }
    for (size_t i = 0; i < report->root_causes.count && i < rows; i++) {
        const struct share *cause = report->root_causes.items[i];
        uint64_t lost = share_delay_cost(cause);
        json_open(json, NULL, '{');
        json_number(json, "rank", (uint64_t)cause->rank);
        json_place_object(json, "site", cause->site);
        json_number(json, "lost_ns", lost);
        json_number(json, "short_term_ns", nearest(cause->delay_cost.direct));
        json_number(json, "long_term_ns", lost - nearest(cause->delay_cost.direct));
        json_number(json, "from_mpi_ns", smaller(nearest(cause->delay_cost.inside), lost));
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_critical_path(struct json *json, const struct report *report, size_t rows)
{
    if (!json_open_if(json, "critical_path", '[', report->has_whole_history)) {
        return;
    }
    for (size_t i = 0; i < report->critical_path.count && i < rows; i++) {
        const struct path_part *part = &report->critical_path.items[i];
        json_open(json, NULL, '{');
        json_number(json, "rank", (uint64_t)part->longest->rank);
        json_place_object(json, "site", part->site);
        json_number(json, "outside_ns", part->time.before);
        json_number_if(json, "gpu_ns", report->has_gpu_waits, part->for_gpu);
        json_number(json, "mpi_ns", part->time.inside);
        json_number(json, "imbalance_ns", nearest(part->imbalance));
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_phases(struct json *json, const struct report *report, size_t rows)
{
    if (!json_open_if(json, "phases", '[', report->has_trace)) {
        return;
    }
    for (size_t i = 0; i < report->phases.count && i < rows; i++) {
        const struct phase *phase = &report->phases.items[i];
        json_open(json, NULL, '{');
        json_text(json, "name", phase->name);
        json_number(json, "count", phase->count);
        json_number(json, "ns", phase->time);
        json_number(json, "longest_ns", phase->longest);
        json_number(json, "calls", phase->calls);
        json_number(json, "mpi_ns", phase->in_mpi);
        write_efficiency(json, report_lacks_calls(report) ? (struct efficiency){0}
                                                          : efficiency_of(phase->usage, NULL));
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_iterations(struct json *json, const struct iterations *iterations)
{
    if (!json_open_if(json, "iterations", '{', iterations->count > 0)) {
        return;
    }
    json_number(json, "count", iterations->count);
    json_place_object(json, "site", iterations->site);
    json_number(json, "median_ns", iterations->median);
    json_open(json, "slow", '[');
    for (size_t i = 0; i < iterations->slow.count; i++) {
        const struct iteration *slow = &iterations->slow.items[i];
        const struct share *cause = slow->cause;
        json_open(json, NULL, '{');
        json_number(json, "number", slow->number);
        json_number(json, "start_ns", slow->start);
        json_number(json, "ns", slow->time);
        json_number_if(json, "culprit_rank", cause != NULL, cause ? (uint64_t)cause->rank : 0);
        json_place_object(json, "culprit_site", cause != NULL ? cause->site : NULL);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

void json_write_causes(struct json *json, const struct report *report, size_t rows)
{
    write_efficiency(json, report->efficiency);
    if (json_open_if(json, "node_balance", '{', report->node_balance.is_known)) {
        json_fraction_if(json, "between", true, report->node_balance.between);
        json_fraction_if(json, "within", true, report->node_balance.within);
        json_close(json, '}');
    }
    write_what_if(json, report);
    write_root_causes(json, report, rows);
    write_critical_path(json, report, rows);
    write_phases(json, report, rows);
    write_iterations(json, &report->iterations);
}
