#include "analysis/report/output/text_causes.h"

#include "analysis/report/output/terminal.h"
#include "analysis/report/words.h"
#include "common/smaller.h"

#include <inttypes.h>
#include <stdio.h>

#define LEAST_PERCENT_LOST 1

static void print_efficiency(const struct efficiency *efficiency)
{
    char parts[96] = "";
    if (efficiency->has_ideal) {
        snprintf(parts, sizeof parts, " (serialisation %.8s x transfer %.8s)",
                 fraction_words(efficiency->serialisation).text,
                 fraction_words(efficiency->transfer).text);
    }
    print_wrapped("Efficiency ", "%s = load balance %s x communication %s%s",
                  fraction_words(efficiency->parallel).text,
                  fraction_words(efficiency->load_balance).text,
                  fraction_words(efficiency->communication).text, parts);
}

static void print_what_if(const struct report *report)
{
    const uint64_t *copies = report->total.copy_time;
    bool is_staged = copies[COPY_DOWNLOAD] + copies[COPY_UPLOAD] > 0;
    print_wrapped(
        "What if    ", "the run's %s would be %s with even load, %s on an ideal network%s%s%s",
        time_words(report->run_time).text, time_words(report->what_if[CHANGE_EVEN_LOAD]).text,
        time_words(report->what_if[CHANGE_IDEAL_NETWORK]).text, is_staged ? ", " : "",
        is_staged ? time_words(report->what_if[CHANGE_NO_STAGING]).text : "",
        is_staged ? " without staging" : "");
}

static void print_critical_path(const struct report *report)
{
    const struct path_part *part = &report->critical_path.items[0];
    print_wrapped(
        "Critical   ", "%s of the critical path is %s %s, most on rank %d",
        percent_words(larger(part->time.before, part->time.inside), report->run_time).text,
        part->time.before < part->time.inside   ? "in"
        : part->for_gpu > part->time.before / 2 ? "GPU work before"
                                                : "work before",
        site_words(part->site).text, part->longest->rank);
}

static void print_iterations(const struct iterations *iterations)
{
    char slowest[400] = "";
    if (iterations->slow.count > 0) {
        const struct iteration *slow = &iterations->slow.items[0];
        int used = snprintf(slowest, sizeof slowest, "; number %" PRIu32 " takes %.20s",
                            slow->number, time_words(slow->time).text);
        if (slow->cause != NULL) {
            snprintf(slowest + used, sizeof slowest - (size_t)used,
                     ", since rank %d is slow up to the end of %s", slow->cause->rank,
                     site_words(slow->cause->site).text);
        }
    }
    print_wrapped("Iterations ", "%s, with a median of %s%s", count_words(iterations->count).text,
                  time_words(iterations->median).text, slowest);
}

static void print_root_causes(const struct report *report, size_t rows)
{
    for (size_t i = 0; i < report->root_causes.count && i < rows; i++) {
        const struct share *cause = report->root_causes.items[i];
        uint64_t lost = share_delay_cost(cause);
        if (lost < report->active_time / 100 * LEAST_PERCENT_LOST) {
            return;
        }
        print_wrapped(i == 0 ? "Root cause " : "           ",
                      "%s of waits come from rank %d's %s%s", time_words(lost).text, cause->rank,
                      cause->delay_cost.inside > (double)lost / 2 ? "time in " : "work before ",
                      site_words(cause->site).text);
    }
}

void text_print_causes(const struct report *report, size_t rows)
{
    if (report->efficiency.is_known && report->rank_count > 1) {
        print_efficiency(&report->efficiency);
    }
    if (report->node_balance.is_known) {
        print_wrapped("           ", "load balance = %s between nodes x %s within them",
                      fraction_words(report->node_balance.between).text,
                      fraction_words(report->node_balance.within).text);
    }
    if (report->has_whole_history) {
        print_what_if(report);
    }
    if (report->critical_path.count > 0) {
        print_critical_path(report);
    }
    if (report->iterations.count > 0) {
        print_iterations(&report->iterations);
    }
    print_root_causes(report, rows);
}
