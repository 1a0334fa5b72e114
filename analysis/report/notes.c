#include "analysis/report/notes.h"

#include "analysis/memory.h"
#include "analysis/report/words.h"
#include "common/output_folder.h"

#include <string.h>

#define OFTEN 3
#define ADD_NOTE(report, ...) need_memory(ARRAY_PUSH(&(report)->notes, new_text(__VA_ARGS__)))

static const char *const gap_notes[GAP_COUNT] = {
    [GAP_PARTIAL] = "The result is partial: the job or its recording ended early.",
    [GAP_CAPPED] = "The trace is capped: it ends where a rank reached --trace-limit.",
    [GAP_PAUSED] = "Recording was paused: calls in the pauses count as time outside MPI.",
    [GAP_FILTERED] = "Recording was filtered: calls that were left out count as time outside MPI.",
};

/* Nothing else shows that a summary was cut at the end of a line. */
static uint64_t ranks_without_rows(const struct report *report)
{
    uint64_t count = 0;
    for (int i = 0; i < report->rank_count; i++) {
        count += !report->ranks[i].is_summarised;
    }
    return count;
}

static void note_missing_totals(struct report *report)
{
    if (report->has_gap[GAP_CAPPED] && !report->has_summary &&
        selection_is_all(&report->selection)) {
        ADD_NOTE(report, "There is no " OUTPUT_SUMMARY
                         " to read beside it, so later calls are in no total.");
    }
    bool has_gap = memchr(report->has_gap, true, sizeof report->has_gap) != NULL;
    if (!report->has_trace && !has_gap && ranks_without_rows(report) > 0) {
        ADD_NOTE(report, "The summary may be cut short. Ranks that have no rows: %s.",
                 count_words(ranks_without_rows(report)).text);
    }
}

static void note_limits_of_history(struct report *report)
{
    if (report->has_outgrown_history) {
        ADD_NOTE(report, "There are too many calls for root causes, the critical path and what-if "
                         "figures; raise --history-limit.");
    } else if (report_lacks_calls(report) && report->has_trace && report->rank_count > 1) {
        ADD_NOTE(report, "Efficiencies, root causes and what-if figures need all calls.");
    } else if (report->has_history && !report->has_whole_history) {
        ADD_NOTE(report, "The critical path and what-if figures need a trace of the whole run.");
    } else if (report->has_history && report->has_threads) {
        ADD_NOTE(report, "Threads' waits for each other are not recorded, so they count as work.");
    }
}

static void note_selection(struct report *report)
{
    const struct selection *selection = &report->selection;
    if (selection->from > 0 || selection->to < UINT64_MAX) {
        ADD_NOTE(report, "The figures cover the trace from %s to %s.",
                 time_words(selection->from).text,
                 time_words(smaller(selection->to, report->duration)).text);
    }
    if (selection->phase != NULL) {
        ADD_NOTE(report, "The figures cover only the phase '%s'.", selection->phase);
    }
}

static bool is_alone_in_function(const struct report *report, const struct site *site)
{
    for (size_t i = 0; i < report->sites.count; i++) {
        const struct site *other = report->sites.items[i];
        if (other != site && strcmp(other->function, site->function) == 0) {
            return false;
        }
    }
    return true;
}

/* A wrapper shows as a function with one MPI call, or as a line that each iteration reaches often.
 */
static void note_wrapper(struct report *report)
{
    const struct site *site = report->findings.count > 0 ? report->findings.items[0].site : NULL;
    if (site == NULL || site->line == 0 || site->costs.calls == 0 || report->has_callers ||
        report->is_foreign || !report->has_trace) {
        return;
    }
    uint64_t calls_of_a_rank = site->costs.calls / site->shares.count;
    uint32_t iterations = report->iterations.count;
    if ((calls_of_a_rank > 1 && report->sites.count > 1 && is_alone_in_function(report, site)) ||
        (iterations > 0 && calls_of_a_rank >= OFTEN * (uint64_t)iterations)) {
        ADD_NOTE(report,
                 "If several lines call the function of %s, run the job with --call-sites 4 to "
                 "tell them apart.",
                 site_words(site).text);
    }
}

void notes_make(struct report *report)
{
    note_selection(report);
    for (enum gap gap = 0; gap < GAP_COUNT; gap++) {
        if (report->has_gap[gap]) {
            ADD_NOTE(report, "%s", gap_notes[gap]);
        }
    }
    note_missing_totals(report);
    if (report->has_summary) {
        ADD_NOTE(
            report, "%s",
            report->has_trace
                ? "Totals include the summary; waits and copies cover only the trace."
                : "This is a summary: bytes are buffers' sizes, and waits need --record trace.");
    }
    if (report->is_foreign) {
        ADD_NOTE(report, "Another tool wrote this trace: what it does not record is left out.");
    }
    note_limits_of_history(report);
    if (report->between_polls > report->active_time / 10) {
        ADD_NOTE(report,
                 "%s of the ranks' time lies between failed polls. It counts as work, though the "
                 "ranks may only be waiting.",
                 percent_words(report->between_polls, report->active_time).text);
    }
    if (report->total.calls == 0 && !selection_is_all(&report->selection)) {
        ADD_NOTE(report, "That part has no MPI calls, besides those that start and end MPI.");
    } else if (report->total.calls == 0) {
        ADD_NOTE(report, "No MPI calls were recorded, besides those that start and end MPI.");
    }
    note_wrapper(report);
    if (report->unplaced_collectives > 0 && !report->is_foreign) {
        ADD_NOTE(report,
                 "Collective calls that the matrix lacks, since their communicator is too large or "
                 "the trace does not name their peers: %s.",
                 count_words(report->unplaced_collectives).text);
    }
    if (report->unmatched_ends > 0) {
        ADD_NOTE(report, "Sends or receives without a partner, whose waits are unknown: %s.",
                 count_words(report->unmatched_ends).text);
    }
    if (report->has_forgotten) {
        ADD_NOTE(report, "So many requests or messages never ended that some waits were missed.");
    }
    if (report->early_messages > 0) {
        ADD_NOTE(report, "The clocks disagree, so waits are inexact. Messages that seem early: %s.",
                 count_words(report->early_messages).text);
    }
}
