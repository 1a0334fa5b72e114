#include "trace/convert/draft.h"

#include "common/files.h"
#include "common/output_folder.h"
#include "common/version.h"
#include "trace/convert/gap_flags.h"
#include "trace/convert/global_definitions.h"
#include "trace/convert/summary.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NANOSECONDS 1000000000
#define HEAD "job" /* the subfolder for the anchor and the global definitions */

void draft_begin(const char *draft)
{
    char events[PATH_MAX];
    remove_tree(draft);
    if (!format_path(events, "%s/" OUTPUT_ARCHIVE, draft) || mkdir(draft, 0777) != 0 ||
        mkdir(events, 0777) != 0) {
        conversion_fail(errno);
    }
}

static struct process_facts facts_of_job(const struct catalog *job)
{
    struct process_facts all = {0, UINT64_MAX, 0};
    for (size_t i = 0; i < job->entries[ENTRY_PROCESS].count; i++) {
        struct process_facts one;
        memcpy(&one, job->entries[ENTRY_PROCESS].items[i]->payload, sizeof one);
        all.flags |= one.flags;
        all.first_time = one.first_time < all.first_time ? one.first_time : all.first_time;
        all.last_time = one.last_time > all.last_time ? one.last_time : all.last_time;
    }
    all.first_time = all.first_time < all.last_time ? all.first_time : all.last_time;
    return all;
}

static void set_properties(OTF2_Archive *archive, const struct rank_journal *witness,
                           uint64_t flags)
{
    const char *const texts[][2] = {
        {"MPIFERRY::VERSION", MPIFERRY_VERSION},
        {OUTPUT_FORMAT_PROPERTY, OUTPUT_FORMAT},
        {"MPIFERRY::MPI", rank_journal_text(witness, PROCESS_MPI)},
        {"MPIFERRY::STAGING", rank_journal_text(witness, PROCESS_STAGING)},
        {"MPIFERRY::COMMAND", rank_journal_text(witness, PROCESS_COMMAND)},
        {"MPIFERRY::SETTINGS", rank_journal_text(witness, PROCESS_SETTINGS)},
    };
    OTF2_Archive_SetCreator(archive, "mpiferry " MPIFERRY_VERSION);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i][1][0] != '\0') {
            OTF2_Archive_SetProperty(archive, texts[i][0], texts[i][1], false);
        }
    }
    for (enum gap gap = 0; gap < GAP_COUNT; gap++) {
        if ((flags & gap_flags[gap]) != 0) {
            OTF2_Archive_SetBoolProperty(archive, gap_properties[gap], true, false);
        }
    }
}

uint64_t draft_complete(const struct conversion_plan *plan, struct catalog *job,
                        const struct rank_journal *witness, int64_t witness_offset)
{
    struct process_facts facts = facts_of_job(job);
    if ((facts.flags & KEEPS_TOTALS) != 0 || !plan->makes_archive) {
        summary_join(plan->draft, plan->job_size, &facts, job, witness);
    }
    char head[PATH_MAX];
    format_path(head, "%s/" HEAD, plan->draft);
    OTF2_Archive *archive = plan->makes_archive ? open_for_writing(head) : NULL;
    if (archive == NULL) {
        return facts.flags;
    }
    OTF2_Archive_SetDefChunkSize(archive, (uint64_t)plan->definition_chunk);
    set_properties(archive, witness, facts.flags);
    OTF2_GlobalDefWriter *writer = OTF2_Archive_GetGlobalDefWriter(archive);
    if (writer == NULL) {
        conversion_fail(errno);
    } else {
        const struct definition *process = rank_journal_get(witness, DEFINE_PROCESS, 0);
        uint64_t date = process == NULL
                            ? OTF2_UNDEFINED_TIMESTAMP
                            : facts.first_time - (uint64_t)witness_offset + process->head.value[2];
        OTF2_GlobalDefWriter_WriteClockProperties(writer, NANOSECONDS, facts.first_time,
                                                  facts.last_time - facts.first_time, date);
        write_global_definitions(writer, job);
    }
    close_after_writing(archive);
    return facts.flags;
}

static void move(const char *from_folder, const char *to_folder, const char *name)
{
    char from[PATH_MAX];
    char to[PATH_MAX];
    format_path(from, "%s/%s", from_folder, name);
    format_path(to, "%s/%s", to_folder, name);
    if (conversion_failure == 0 && access(from, F_OK) == 0) {
        remove_tree(to);
        if (rename(from, to) != 0) {
            conversion_fail(errno);
        }
    }
}

static void spare_users_file(const char *draft, const char *folder, const char *name)
{
    char path[PATH_MAX];
    format_path(path, "%s/%s", draft, name);
    if (conversion_failure == 0 && access(path, F_OK) == 0 &&
        !output_folder_may_replace(folder, name)) {
        log_warning("'%s/%s' is in the way and is not part of a trace; move it", folder, name);
        conversion_fail(EEXIST);
    }
}

void draft_publish(const char *draft, const char *folder)
{
    char head[PATH_MAX];
    char anchor[PATH_MAX];
    format_path(head, "%s/" HEAD, draft);
    format_path(anchor, "%s/" OUTPUT_ANCHOR, folder);
    bool has_archive = access(head, F_OK) == 0;
    spare_users_file(draft, folder, OUTPUT_SUMMARY);
    if (has_archive) {
        spare_users_file(draft, folder, OUTPUT_ARCHIVE);
    }
    move(draft, folder, OUTPUT_SUMMARY);
    if (conversion_failure == 0 && has_archive) {
        unlink(anchor);
        move(draft, folder, OUTPUT_ARCHIVE);
        move(head, folder, OUTPUT_DEFINITIONS);
        move(head, folder, OUTPUT_ANCHOR);
    }
}

void draft_retire_journal(const char *draft, const char *folder)
{
    move(folder, draft, OUTPUT_JOURNAL);
}

void describe_result(char *line, size_t size, const char *folder, bool has_archive, uint64_t flags)
{
    char gaps[64] = "";
    char *end = gaps;
    for (enum gap gap = 0; gap < GAP_COUNT; gap++) {
        if ((flags & gap_flags[gap]) != 0) {
            end = stpcpy(stpcpy(end, end == gaps ? " (" : ", "), gap_names[gap]);
        }
    }
    snprintf(line, size, "%s%s%s: %s/%s%s", has_archive ? "trace" : "summary", gaps,
             end == gaps ? "" : ")", folder, has_archive ? OUTPUT_ANCHOR : OUTPUT_SUMMARY,
             has_archive && (flags & KEEPS_TOTALS) != 0 ? ", with " OUTPUT_SUMMARY " beside it"
                                                        : "");
}
