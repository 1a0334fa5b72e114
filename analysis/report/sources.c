#include "analysis/report/sources.h"

#include "analysis/memory.h"
#include "analysis/report/replay/replay.h"
#include "analysis/report/summary.h"
#include "common/files.h"
#include "common/output_folder.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

/* A trace of a program without MPI has no ranks, so its processes stand in. */
static int count_ranks(const struct definitions *definitions)
{
    if (definitions->rank_count > 0) {
        return (int)definitions->rank_count;
    }
    int count = 0;
    for (size_t i = 0; i < definitions->location_list.count; i++) {
        struct process *process = definitions->location_list.items[i]->process;
        if (process->rank < 0 && process->thread_count > 0) {
            process->rank = count++;
        }
    }
    return count;
}

static bool open_trace(struct report *report, const char *path)
{
    struct archive *archive = &report->archive;
    if (!archive_open(archive, path)) {
        return false;
    }
    report->has_trace = true;
    report->is_foreign = !archive->is_ours;
    report->mpi_version = archive_property(archive, "MPIFERRY::MPI");
    report->staging_reason = archive_property(archive, "MPIFERRY::STAGING");
    memcpy(report->has_gap, archive->has_gap, sizeof report->has_gap);
    report->rank_count = count_ranks(&archive->definitions);
    report->ranks = new_zeroed((size_t)report->rank_count, sizeof *report->ranks);
    return true;
}

static bool is_named_as_summary(const char *path)
{
    const char *slash = strrchr(path, '/');
    return strcmp(slash != NULL ? slash + 1 : path, OUTPUT_SUMMARY) == 0;
}

bool report_open(struct report *report, const char *path)
{
    *report = (struct report){.path = path};
    char summary[PATH_MAX];
    if (is_named_as_summary(path) || summary_is_ours(path)) {
        return summary_read(report, path);
    }
    format_path(summary, "%s/" OUTPUT_SUMMARY, path);
    if (folder_holds(path, OUTPUT_SUMMARY) && !folder_holds(path, OUTPUT_ANCHOR) &&
        (summary_is_ours(summary) || !folder_holds(path, OUTPUT_JOURNAL))) {
        return summary_read(report, summary);
    }
    if (!open_trace(report, path)) {
        return false;
    }
    /* Calls past --trace-limit, and ranks that kept no timeline, are in a summary beside it. */
    char stem[PATH_MAX];
    format_path(stem, "%s", report->archive.anchor.stem);
    format_path(summary, "%s/" OUTPUT_SUMMARY, dirname(stem));
    return report->is_foreign || !summary_is_ours(summary) || summary_read(report, summary);
}

bool report_read(struct report *report, const struct views *views)
{
    if (report->has_trace && !replay_trace(report, views)) {
        return false;
    }
    report_conclude(report);
    return true;
}
