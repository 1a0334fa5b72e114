#include "analysis/report/notes.h"

#include "analysis/memory.h"
#include "analysis/report/words.h"

#define ADD_NOTE(report, ...) need_memory(ARRAY_PUSH(&(report)->notes, new_text(__VA_ARGS__)))

static const char *const gap_notes[GAP_COUNT] = {
    [GAP_PARTIAL] = "The result is partial: the job or its recording ended early.",
    [GAP_CAPPED] = "The trace is capped: it ends where a rank reached --trace-limit.",
    [GAP_PAUSED] = "Recording was paused: calls in the pauses count as time outside MPI.",
    [GAP_FILTERED] = "Recording was filtered: calls that were left out count as time outside MPI.",
};

void notes_make(struct report *report)
{
    for (enum gap gap = 0; gap < GAP_COUNT; gap++) {
        if (report->has_gap[gap]) {
            ADD_NOTE(report, "%s", gap_notes[gap]);
        }
    }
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
    if (report->total.calls == 0) {
        ADD_NOTE(report, "No MPI calls were recorded, besides those that start and end MPI.");
    }
    if (report->unmatched_ends > 0) {
        ADD_NOTE(report, "Sends or receives without a partner, whose waits are unknown: %s.",
                 count_words(report->unmatched_ends).text);
    }
    if (report->early_messages > 0) {
        ADD_NOTE(report, "The clocks disagree, so waits are inexact. Messages that seem early: %s.",
                 count_words(report->early_messages).text);
    }
}
