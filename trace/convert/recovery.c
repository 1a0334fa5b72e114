#include "trace/convert/recovery.h"

#include "common/files.h"
#include "common/output_folder.h"
#include "trace/convert/all_ranks.h"
#include "trace/convert/draft.h"
#include "trace/convert/early.h"
#include "trace/convert/summary.h"
#include "trace/convert/survey.h"
#include "trace/convert/symbols.h"
#include "trace/hang/hang.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_RANKS_LISTED 16

/* Returns the job's flags. */
static uint64_t fill_draft(struct conversion_plan *plan, const struct survey *survey,
                           bool *is_whole)
{
    struct catalog job = {0};
    plan->totals = summary_open_rows(plan->draft);
    *is_whole &= convert_all_ranks(plan, survey->timings, &job);
    summary_close_rows(plan->totals);
    symbols_release();
    uint64_t flags = 0;
    if (conversion_failure == 0) {
        struct rank_journal witness = {plan->journal, survey->witness, .is_quiet = true};
        rank_journal_load(&witness);
        flags = draft_complete(plan, &job, &witness, survey->timings[survey->witness].start.offset);
        rank_journal_free(&witness);
    }
    catalog_free(&job);
    return flags;
}

static void print_line(const char *line)
{
    print_escaped(stdout, line);
    putchar('\n');
}

static bool convert(const char *journal, const struct survey *survey, const char *target,
                    bool may_remove_journal)
{
    char draft[PATH_MAX];
    format_path(draft, DRAFT_PATH, target);
    struct hang hang;
    hang_explain(journal, survey, &hang);
    bool groups_ranks = hang.verdict != HANG_UNKNOWN && survey->job_size > MOST_RANKS_LISTED;
    struct conversion_plan plan = {
        .journal = journal,
        .draft = draft,
        .job_size = survey->job_size,
        .definition_chunk = survey->definition_chunk,
        .makes_archive = survey->has_timeline,
        .last_calls = groups_ranks ? NULL : stdout,
    };
    for (int rank = 0; rank < survey->job_size && may_remove_journal; rank++) {
        early_conversion_remove(journal, rank);
    }
    conversion_begin();
    draft_begin(draft);
    /* The journal of a job that did not finish stays: the job may be alive. */
    bool is_whole = survey->all_finished;
    uint64_t flags = fill_draft(&plan, survey, &is_whole);
    draft_publish(draft, target);
    if (is_whole && may_remove_journal) {
        draft_retire_journal(draft, target);
        for (int rank = 0; rank < survey->job_size && conversion_failure == 0; rank++) {
            rank_journal_remove(journal, rank);
        }
    }
    remove_tree(draft);
    conversion_end();
    if (hang.verdict != HANG_UNKNOWN) {
        printf("%s%s", groups_ranks ? hang.states : "", hang.explanation);
    }
    hang_free(&hang);
    if (conversion_failure != 0) {
        log_error("cannot write the trace to '%s': %s; the journal is kept, and -o names another "
                  "folder for the trace",
                  target, strerror(conversion_failure));
        return false;
    }
    char line[PATH_MAX + 128];
    describe_result(line, sizeof line, target, plan.makes_archive, flags);
    print_line(line);
    return true;
}

static bool prepare_elsewhere(const char *elsewhere, struct folder_lock *lock)
{
    if (!make_folders(elsewhere)) {
        log_error("cannot make the folder '%s': %s", elsewhere, strerror(errno));
        return false;
    }
    if (!output_folder_lock(elsewhere, lock) && errno == EWOULDBLOCK) {
        log_error("a running job writes to '%s'; name another folder", elsewhere);
        return false;
    }
    return output_folder_clear(elsewhere);
}

static bool explain_missing_journal(const char *folder, const char *link, int cause,
                                    const char *if_converted)
{
    char path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof path - 1);
    if (length > 0) {
        log_error("the journal of '%s' was kept in '%.*s': %s", folder, (int)length, path,
                  strerror(cause));
        return false;
    }
    static const char *const results[] = {OUTPUT_ANCHOR, OUTPUT_SUMMARY};
    for (size_t i = 0; i < COUNT_OF(results) && cause == ENOENT; i++) {
        if (format_path(path, "%s/%s", folder, results[i]) && access(path, F_OK) == 0) {
            printf("%s: the journal has already become ", if_converted);
            print_line(path);
            return true;
        }
    }
    if (cause == ENOENT && access(folder, F_OK) == 0) {
        log_error("'%s' holds no journal; name the output folder of a job", folder);
    } else {
        log_error("cannot read '%s': %s", folder, strerror(cause));
    }
    return false;
}

static bool is_same_folder(const char *one, const char *other)
{
    char paths[2][PATH_MAX];
    return realpath(one, paths[0]) != NULL && realpath(other, paths[1]) != NULL &&
           strcmp(paths[0], paths[1]) == 0;
}

bool recover_folder(const char *folder, const char *elsewhere)
{
    if (elsewhere != NULL && is_same_folder(folder, elsewhere)) {
        elsewhere = NULL;
    }
    char link[PATH_MAX];
    char journal[PATH_MAX];
    struct folder_lock lock;
    bool is_locked =
        format_path(link, "%s/" OUTPUT_JOURNAL, folder) && realpath(link, journal) != NULL &&
        folder_lock_take(&lock, journal, elsewhere == NULL ? folder : NULL, OUTPUT_CONVERSION_LOCK);
    if (!is_locked && errno == EWOULDBLOCK) {
        log_error("another process is converting '%s'; try again when it has finished", folder);
        return false;
    }
    if (!is_locked) {
        return explain_missing_journal(folder, link, errno, "nothing to recover");
    }
    struct survey survey;
    struct folder_lock target_lock = {0};
    bool ok = survey_journal(journal, &survey) &&
              (elsewhere == NULL || prepare_elsewhere(elsewhere, &target_lock)) &&
              convert(journal, &survey, elsewhere != NULL ? elsewhere : folder, elsewhere == NULL);
    free(survey.timings);
    folder_lock_release(&target_lock);
    folder_lock_release(&lock);
    return ok;
}

bool print_status_of_folder(const char *folder)
{
    char link[PATH_MAX];
    char journal[PATH_MAX];
    if (!format_path(link, "%s/" OUTPUT_JOURNAL, folder) || realpath(link, journal) == NULL) {
        return explain_missing_journal(folder, link, errno, "the job has finished");
    }
    return hang_print(journal, stdout);
}
