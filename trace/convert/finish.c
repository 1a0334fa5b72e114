#include "trace/convert/finish.h"

#include "common/files.h"
#include "common/settings.h"
#include "trace/convert/draft.h"
#include "trace/convert/early.h"
#include "trace/convert/summary.h"
#include "trace/convert/symbols.h"
#include "trace/journal/layout.h"
#include "trace/peers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LOCK_PATIENCE 30000000000U
#define LOCK_PAUSE 50000000

bool lock_journal_patiently(const struct output_folder *folder, struct folder_lock *lock)
{
    uint64_t deadline = trace_clock() + LOCK_PATIENCE;
    while (!folder_lock_take(lock, folder->journal, folder->path, OUTPUT_CONVERSION_LOCK)) {
        if (errno != EWOULDBLOCK || trace_clock() > deadline) {
            return false;
        }
        nanosleep(&(struct timespec){.tv_nsec = LOCK_PAUSE}, NULL);
    }
    return true;
}

/* Collective: true if no rank has failed. Afterwards they all have, or none. `*also`, unless that
 * is null, becomes the largest of the ranks'. */
static bool all_is_well(const struct trace_peers *peers, int *also)
{
    int values[] = {conversion_failure, also != NULL ? *also : 0};
    peers_largest_of_each(peers, values, COUNT_OF(values));
    conversion_failure = values[0];
    if (also != NULL) {
        *also = values[1];
    }
    return conversion_failure == 0;
}

/* Either side may be short of memory, and still takes every step that the other waits for. */
static struct renumbering merge_child(const struct trace_peers *peers, int child,
                                      struct catalog *catalog)
{
    size_t size;
    peers->receive(child, &size, sizeof size);
    char *packed = size > 0 ? malloc(size) : NULL;
    bool has_room = packed != NULL;
    peers->send(child, &has_room, sizeof has_room);
    struct renumbering renumbering = {0};
    if (has_room) {
        peers->receive(child, packed, size);
        renumbering = catalog_merge(catalog, packed, size);
    }
    catalog->has_failed |= !has_room;
    free(packed);
    return renumbering;
}

static void offer_to_parent(const struct trace_peers *peers, const struct catalog *catalog)
{
    int parent = peers_parent(peers->rank);
    size_t size;
    char *packed = catalog_pack(catalog, &size);
    bool is_wanted;
    peers->send(parent, &size, sizeof size);
    peers->receive(parent, &is_wanted, sizeof is_wanted);
    if (is_wanted) {
        peers->send(parent, packed, size);
    }
    free(packed);
}

static size_t bytes_of(const struct renumbering *renumbering)
{
    return renumbering->first[ENTRY_KIND_COUNT] * sizeof *renumbering->numbers;
}

static void compose(struct renumbering *first, const struct renumbering *second)
{
    for (size_t kind = 0; kind < ENTRY_KIND_COUNT; kind++) {
        for (size_t i = first->first[kind]; i < first->first[kind + 1]; i++) {
            first->numbers[i] = second->numbers[second->first[kind] + first->numbers[i]];
        }
    }
}

/* Catalogs are merged up the tree until rank 0 has the job's; their new numbers come back down. */
static struct renumbering merge_catalogs(const struct trace_peers *peers, struct catalog *catalog)
{
    int children[PEERS_MAX_CHILDREN];
    struct renumbering of_children[PEERS_MAX_CHILDREN];
    int count = peers_children(peers, children);
    for (int i = 0; i < count; i++) {
        of_children[i] = merge_child(peers, children[i], catalog);
    }
    if (peers->rank != 0) {
        offer_to_parent(peers, catalog);
    }
    struct renumbering to_job = catalog_identity(catalog);
    bool is_short = catalog->has_failed || to_job.numbers == NULL;
    if (is_short) {
        conversion_fail(ENOMEM);
    }
    bool goes_on = all_is_well(peers, NULL) && !is_short;
    if (goes_on && peers->rank != 0) {
        peers->receive(peers_parent(peers->rank), to_job.numbers, bytes_of(&to_job));
    }
    for (int i = count; i-- > 0;) {
        if (goes_on) {
            compose(&of_children[i], &to_job);
            peers->send(children[i], of_children[i].numbers, bytes_of(&of_children[i]));
        }
        free(of_children[i].numbers);
    }
    return to_job;
}

/* Collective. The rows reach the draft as messages, since rank 0 would be slow to open a file of
 * each rank's. */
static void convert_with_totals(const struct trace_peers *peers, struct conversion_plan *plan,
                                struct rank_conversion *conversion)
{
    char *rows = NULL;
    size_t size = 0;
    plan->totals = open_memstream(&rows, &size);
    if (plan->totals == NULL) {
        conversion_fail(ENOMEM);
    }
    rank_conversion_begin(conversion);
    summary_close_rows(plan->totals);
    plan->totals = NULL;
    FILE *file = peers->rank == 0 ? summary_open_rows(plan->draft) : NULL;
    peers_concatenate(peers, rows, conversion_failure == 0 ? size : 0, file);
    summary_close_rows(file);
    free(rows);
}

/* Collective. Completes the plan, and returns the job's flags on rank 0. */
static uint64_t fill_draft(const struct finished_job *job, struct conversion_plan *plan,
                           struct rank_conversion *early, bool has_totals, int *is_damaged)
{
    const struct trace_peers *peers = job->peers;
    struct rank_conversion fresh;
    struct rank_conversion *conversion = early != NULL ? early : &fresh;
    if (early != NULL) {
        early->plan = plan;
    } else {
        rank_conversion_load(&fresh, plan, peers->rank, job->timing);
    }
    plan->definition_chunk = definition_chunk_for(plan->job_size, &conversion->journal);
    uint64_t flags = 0;
    if (all_is_well(peers, &plan->definition_chunk)) {
        if (has_totals) {
            convert_with_totals(peers, plan, conversion);
        } else {
            rank_conversion_begin(conversion);
        }
        symbols_release();
        struct renumbering to_job = merge_catalogs(peers, &conversion->catalog);
        rank_conversion_complete(conversion, &to_job);
        free(to_job.numbers);
        if (peers->rank == 0 && conversion_failure == 0) {
            flags = draft_complete(plan, &conversion->catalog, &conversion->journal, 0);
        }
    }
    *is_damaged = conversion->journal.is_damaged;
    rank_conversion_free(conversion);
    if (plan->makes_archive) {
        layout_leave(plan->draft, peers->rank);
    }
    return flags;
}

static void ignore(void *into, const void *from)
{
    (void)into, (void)from;
}

/* Collective. Each rank removes its own files, and rank 0 returns when all have. */
static void remove_journal(const struct finished_job *job, const char *draft)
{
    char inside[PATH_MAX];
    char retired[PATH_MAX];
    format_path(inside, "%s/" OUTPUT_JOURNAL, job->folder->path);
    format_path(retired, "%s/" OUTPUT_JOURNAL, draft);
    const char *journal = job->folder->journal;
    rank_journal_remove(strcmp(journal, inside) == 0 ? retired : journal, job->peers->rank);
    peers_reduce(job->peers, &(char){0}, &(char){0}, 1, ignore);
}

static void convert(const struct finished_job *job, struct rank_conversion *early,
                    bool makes_archive, bool has_totals, char *outcome, size_t outcome_size)
{
    const struct trace_peers *peers = job->peers;
    const char *folder = job->folder->path;
    bool is_first = peers->rank == 0;
    char draft[PATH_MAX];
    format_path(draft, DRAFT_PATH, folder);
    struct conversion_plan plan = {
        .journal = job->folder->journal,
        .draft = draft,
        .job_size = peers->size,
        .makes_archive = makes_archive,
        .known_flags = job->flags,
    };
    if (is_first) {
        draft_begin(draft);
    }
    int keeps_journal;
    uint64_t flags = fill_draft(job, &plan, early, has_totals, &keeps_journal);
    if (all_is_well(peers, &keeps_journal) && is_first) {
        draft_publish(draft, folder);
        if (!keeps_journal) {
            draft_retire_journal(draft, folder);
        }
    }
    int failure = conversion_failure;
    peers_broadcast(peers, &failure, sizeof failure);
    conversion_failure = failure;
    if (conversion_failure == 0 && !keeps_journal) {
        remove_journal(job, draft);
    }
    if (!is_first) {
        return;
    }
    remove_tree(draft);
    if (conversion_failure == 0) {
        describe_result(outcome, outcome_size, folder, plan.makes_archive, flags);
    } else {
        log_warning("cannot convert the journal: %s; it is kept for `mpiferry recover '%s'`",
                    strerror(conversion_failure), folder);
    }
}

void convert_at_finish(const struct finished_job *job, char *outcome, size_t outcome_size)
{
    enum {
        WAITS,
        HAS_TIMELINE,
        HAS_TOTALS
    };
    int any[] = {[WAITS] = settings.convert == CONVERT_LATER || job->must_wait,
                 [HAS_TIMELINE] = (job->flags & RANK_SUMMARY) == 0,
                 [HAS_TOTALS] = (job->flags & KEEPS_TOTALS) != 0};
    peers_largest_of_each(job->peers, any, COUNT_OF(any));
    if (!any[WAITS]) {
        struct rank_conversion *early = early_conversion_finish(&job->timing);
        conversion_begin();
        convert(job, early, any[HAS_TIMELINE], any[HAS_TOTALS], outcome, outcome_size);
        conversion_end();
    } else if (job->peers->rank == 0) {
        snprintf(outcome, outcome_size, "journal kept: convert it with `mpiferry recover '%s'`",
                 job->folder->path);
    }
}
