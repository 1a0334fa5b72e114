/* The start and the end of a recording. */
#include "trace/recorder.h"

#include "common/array.h"
#include "common/log.h"
#include "common/settings.h"
#include "trace/alignment.h"
#include "trace/convert/early.h"
#include "trace/convert/finish.h"
#include "trace/gpu_stream.h"
#include "trace/hang/watch.h"
#include "trace/invocation.h"
#include "trace/journal/files.h"
#include "trace/journal/room.h"
#include "trace/matching.h"
#include "trace/peers.h"
#include "trace/problems.h"
#include "trace/sites.h"
#include "trace/threads.h"
#include "trace/unshared_folder.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct trace_peers peers;
static struct output_folder folder;
static struct clock_point start_point;
static struct folder_lock job_lock;
/* Whether any rank records. Those that do not still take part in the collective steps. */
static bool job_records;

/* Defines whatever `describe` prints. */
static void define_printed(enum definition_type type, const uint64_t *values,
                           void (*describe)(FILE *, const struct trace_job *),
                           const struct trace_job *job)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&bytes, &size);
    if (text != NULL) {
        describe(text, job);
    }
    if (text != NULL && fclose(text) == 0) {
        journal_define(type, values, bytes, size);
    } else {
        journal_fail(ENOMEM);
    }
    free(bytes);
}

static void describe_process(FILE *text, const struct trace_job *job)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    fprintf(text, "%s%c%s%c%s%c", host, 0, job->mpi_version != NULL ? job->mpi_version : "", 0,
            job->staging != NULL ? job->staging : "", 0);
    fprintf(text, "%.*s%c", NAME_MAX, program_invocation_short_name, 0);
    print_command_line(text);
    putc(0, text);
    print_given_settings(text);
    putc(0, text);
}

static void describe_functions(FILE *text, const struct trace_job *job)
{
    for (uint32_t i = 0; i < job->function_count; i++) {
        fprintf(text, "%c%s%c", job->functions[i].group, job->functions[i].name, 0);
    }
}

static void define_clock_point(enum definition_type type, struct clock_point point)
{
    journal_define(
        type, (uint64_t[4]){point.tick, point.nanoseconds, (uint64_t)point.offset, point.error},
        NULL, 0);
}

static uint64_t real_time_less_trace_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec - trace_clock();
}

static enum claim_outcome agree_on_folder(bool spawned)
{
    enum claim_outcome outcome = CLAIM_MADE;
    if (peers.rank == 0) {
        outcome = output_folder_claim(spawned, peers.size, &folder, &job_lock);
    }
    if (peers.rank == 0 && outcome == CLAIM_MADE) {
        journal_prepare(&folder, 0);
    }
    peers_broadcast(&peers, &outcome, sizeof outcome);
    peers_broadcast(&peers, &folder, sizeof folder);
    return outcome;
}

bool trace_start(const struct trace_job *job)
{
    peers = job->peers;
    enum {
        RECORDS,
        NAMES_JOURNAL
    };
    int any[] = {
        [RECORDS] = settings.record != RECORD_OFF, [NAMES_JOURNAL] = settings.journal != NULL};
    peers_largest_of_each(&peers, any, COUNT_OF(any));
    if (!any[RECORDS]) {
        return true;
    }
    clock_start();
    enum claim_outcome outcome = agree_on_folder(job->spawned);
    if (outcome != CLAIM_MADE) {
        return outcome == CLAIM_GIVEN_UP;
    }
    job_records = true;
    bool is_unshared = unshared_folder_find(&peers, &folder);
    journal_prepare(&folder, peers.rank);
    int leader;
    start_point = align_clocks(&peers, &leader);
    journal_open(&folder, peers.rank, peers.size, policy_update);
    if (any[NAMES_JOURNAL]) {
        peers_largest(&peers, 0);
    }
    journal_begin();
    uint64_t process[4] = {(uint64_t)peers.size, (uint64_t)leader, real_time_less_trace_clock()};
    define_printed(DEFINE_PROCESS, process, describe_process, job);
    define_printed(DEFINE_FUNCTIONS, NULL, describe_functions, job);
    define_clock_point(DEFINE_CLOCK_START, start_point);
    clock_note_rate();
    if (settings.record == RECORD_OFF) {
        journal_add_flags(RANK_FILTERED);
    } else {
        if (!is_unshared) {
            early_conversion_prepare(&folder, peers.rank, peers.size, start_point);
        }
        sites_start();
        threads_start();
        policy_start(job);
    }
    /* No rank goes on, and perhaps ends the job, before every rank has a journal. */
    peers_largest(&peers, 0);
    return true;
}

void trace_follow_waits(const bool *is_threaded)
{
    matching_start(is_threaded);
    folder_lock_note_beats(&job_lock, matching_heartbeat());
    if (job_records && peers.rank == 0 && settings.hang_timeout > 0) {
        hang_watch_start(folder.journal, peers.size);
    }
}

static void close_files(void)
{
    journal_close();
    matching_close();
    threads_stop();
    gpu_stream_stop();
}

void trace_finish(char *outcome, size_t outcome_size)
{
    if (outcome_size > 0) {
        outcome[0] = '\0';
    }
    if (!job_records) {
        return;
    }
    hang_watch_stop();
    thread_leave_all();
    policy_stop();
    problems_finish();
    /* Before the journals say that they are finished, or `recover` might take them away. */
    struct folder_lock conversion_lock = {0};
    bool is_kept_out = peers.rank == 0 && !lock_journal_patiently(&folder, &conversion_lock);
    int leader;
    struct clock_point end = align_clocks(&peers, &leader);
    define_clock_point(DEFINE_CLOCK_END, end);
    journal_add_flags(RANK_FINISHED);
    bool is_lost = !journal_is_in_place();
    bool is_crowded = settings.convert == CONVERT_AT_FINALIZE && !room_allows_conversion();
    folder_lock_note_beats(&job_lock, NULL);
    close_files();
    enum {
        LOST,
        CROWDED
    };
    int any[] = {[LOST] = is_lost, [CROWDED] = is_crowded};
    peers_largest_of_each(&peers, any, COUNT_OF(any));
    if (!any[LOST]) {
        if (any[CROWDED] && peers.rank == 0) {
            log_warning("the disk is too full for the trace; the journal is kept for `mpiferry "
                        "recover '%s' -o FOLDER`",
                        folder.path);
        }
        bool is_apart = unshared_folder_gather(&peers, &folder);
        convert_at_finish(&(struct finished_job){&peers, &folder, timing_between(start_point, end),
                                                 journal_flags(),
                                                 is_kept_out || is_crowded || is_apart},
                          outcome, outcome_size);
    }
    early_conversion_cancel();
    folder_lock_release(&conversion_lock);
    folder_lock_release(&job_lock);
    job_records = false;
}

void trace_forget(void)
{
    if (job_records) {
        early_conversion_forget();
        policy_stop();
        close_files();
        folder_lock_forget(&job_lock);
        job_records = false;
    }
}
