/* Shares the rows out among jobs. Starting a job costs more than most rows, so each takes many, and
 * what is left when one fails goes to the next. */
#include "cli/doctor/examination.h"

#include "cli/doctor/job.h"
#include "cli/options.h"
#include "common/array.h"
#include "common/log.h"
#include "common/parse.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    USUAL_JOBS = 8,
    JOB_PLACES = 64, /* for those that are ending too */
    MOST_FALSE_STARTS = 3,
    TICK_MS = 20
};

struct schedule {
    struct examination *examination;
    struct job jobs[JOB_PLACES];
    bool is_watched[JOB_PLACES]; /* busy when it was last attended to */
    int most_busy;
    int false_starts; /* in a row, with no other job to blame */
    char excuse[FACT_SIZE / 2];
    double start;
    double deadline;
    char progress[80];
};

static volatile sig_atomic_t is_interrupted;

static void on_signal(int number)
{
    (void)number;
    is_interrupted = true;
}

static int count_rows(const struct examination *examination, enum row_state state)
{
    int count = 0;
    for (int i = 0; i < ROW_COUNT; i++) {
        count += examination->rows[i].state == state;
    }
    return count;
}

static int count_jobs(const struct schedule *schedule, bool only_busy)
{
    int count = 0;
    for (int i = 0; i < JOB_PLACES; i++) {
        count += only_busy ? job_is_busy(&schedule->jobs[i]) : schedule->jobs[i].phase != JOB_FREE;
    }
    return count;
}

static void show_progress(struct schedule *schedule, bool is_over)
{
    const struct examination *examination = schedule->examination;
    int wanted = ROW_COUNT - count_rows(examination, ROW_UNWANTED);
    char text[sizeof schedule->progress] = "";
    int seconds = (int)(seconds_now() - schedule->start);
    if (!is_over && wanted == 0) {
        snprintf(text, sizeof text, "starting the MPI, %d s", seconds);
    } else if (!is_over) {
        snprintf(text, sizeof text, "tried %d of %d rows, %d s",
                 count_rows(examination, ROW_SETTLED), wanted, seconds);
    }
    if (strcmp(text, schedule->progress) != 0 && isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r%-*s\r", (int)strlen(schedule->progress), text);
        memcpy(schedule->progress, text, sizeof text);
    }
}

/* A GPU in exclusive mode, or a small allocation, has room for only so many jobs. */
static void take_false_start(struct schedule *schedule, const struct job *job)
{
    snprintf(schedule->excuse, sizeof schedule->excuse, "%s", job->chatter);
    if (schedule->most_busy > 1) {
        schedule->most_busy--;
    } else {
        schedule->false_starts++;
    }
}

static void attend_to_all(struct schedule *schedule)
{
    struct pollfd outputs[JOB_PLACES];
    for (int i = 0; i < JOB_PLACES; i++) {
        const struct job *job = &schedule->jobs[i];
        outputs[i] = (struct pollfd){job->phase != JOB_FREE ? job->launch.output : -1, POLLIN, 0};
    }
    poll(outputs, JOB_PLACES, TICK_MS);
    for (int i = 0; i < JOB_PLACES; i++) {
        struct job *job = &schedule->jobs[i];
        job_attend(job);
        if (schedule->is_watched[i] && !job_is_busy(job)) {
            schedule->is_watched[i] = false;
            if (job->has_started) {
                schedule->false_starts = 0;
            } else {
                take_false_start(schedule, job);
            }
        }
    }
    show_progress(schedule, false);
}

/* Whether its family could still be left to the MPI. Such rows go first, in case time runs out. */
static bool matters(const struct examination *examination, const struct row *row)
{
    for (int memory = 0; memory <= PROBED_MIXED; memory++) {
        if (diagnosis_row(&examination->diagnosis, row->family, memory) > FINDING_WORKS) {
            return false;
        }
    }
    return true;
}

/* The job takes one in every `shares` of the waiting rows. */
static void give_rows(struct examination *examination, struct job *job, int shares)
{
    int seen = 0;
    for (int urgency = 2; urgency >= 0; urgency--) {
        for (int i = 0; i < ROW_COUNT; i++) {
            struct row *row = &examination->rows[i];
            if (row->state == ROW_WAITING &&
                (row->must_lead ? 2 : matters(examination, row)) == urgency &&
                (!row->must_lead || job->row_count == 0) && seen++ % shares == 0) {
                row->state = ROW_TAKEN;
                job->rows[job->row_count++] = row;
            }
        }
    }
}

static bool start_job(struct schedule *schedule, int shares)
{
    for (int i = 0; i < JOB_PLACES; i++) {
        struct job *job = &schedule->jobs[i];
        if (job->phase == JOB_FREE && !schedule->is_watched[i]) {
            memset(job, 0, sizeof *job);
            job->examination = schedule->examination;
            give_rows(schedule->examination, job, shares);
            job_start(job, schedule->deadline - seconds_now());
            schedule->is_watched[i] = true;
            return true;
        }
    }
    return false;
}

static bool may_go_on(const struct schedule *schedule)
{
    return !is_interrupted && seconds_now() < schedule->deadline &&
           schedule->false_starts < MOST_FALSE_STARTS;
}

static void end_all(struct schedule *schedule, bool is_urgent)
{
    for (int i = 0; i < JOB_PLACES; i++) {
        schedule->is_watched[i] = false;
        if (is_urgent || job_is_busy(&schedule->jobs[i])) {
            job_stop(&schedule->jobs[i]);
        }
    }
    while (count_jobs(schedule, false) > 0) {
        attend_to_all(schedule);
    }
    show_progress(schedule, true);
}

static bool gather_facts(struct schedule *schedule)
{
    struct examination *examination = schedule->examination;
    schedule->most_busy = 1;
    start_job(schedule, 1);
    while (may_go_on(schedule) && schedule->is_watched[0]) {
        attend_to_all(schedule);
    }
    struct diagnosis *diagnosis = &examination->diagnosis;
    snprintf(diagnosis->key.text, sizeof diagnosis->key.text, "%.33s",
             examination->facts[FACT_KEY]);
    snprintf(diagnosis->driver.text, sizeof diagnosis->driver.text, "%.31s",
             examination->facts[FACT_DRIVER]);
    return schedule->jobs[0].has_started &&
           parse_number(examination->facts[FACT_RANKS], &diagnosis->ranks) &&
           parse_number(examination->facts[FACT_NODES], &diagnosis->nodes) &&
           diagnosis->ranks >= 2 && diagnosis->ranks <= MOST_PROBED_RANKS;
}

static void explain_no_facts(struct schedule *schedule)
{
    const struct examination *examination = schedule->examination;
    const char *launcher = options.launcher;
    if (schedule->jobs[0].has_started) {
        log_error("'%s' starts a job of %s rank%s, and doctor needs 2 to %d%s", launcher,
                  examination->facts[FACT_RANKS], examination->diagnosis.ranks == 1 ? "" : "s",
                  MOST_PROBED_RANKS,
                  examination->diagnosis.ranks == 1 ? "; if you asked for more, the launcher is "
                                                      "not of the MPI that mpiferry was built with"
                                                    : "");
        return;
    }
    log_error(
        "'%s' did not start the probe%s; --launcher must be a command that runs MPI programs here",
        launcher, seconds_now() >= schedule->deadline ? " within the time limit" : "");
    for (char *rest = schedule->jobs[0].chatter; rest != NULL && *rest != '\0';) {
        fprintf(stderr, "    %s\n", strsep(&rest, "\n"));
    }
}

/* Ranks spin while they wait, so each needs a core. */
static int jobs_side_by_side(const struct examination *examination)
{
    uint64_t jobs = options.jobs;
    cpu_set_t cores;
    if (jobs == 0 && sched_getaffinity(0, sizeof cores, &cores) == 0) {
        jobs = (uint64_t)CPU_COUNT(&cores) / examination->diagnosis.ranks;
        jobs = jobs < USUAL_JOBS ? jobs : USUAL_JOBS;
    }
    return jobs == 0 ? 1 : jobs < JOB_PLACES ? (int)jobs : JOB_PLACES;
}

static void try_rows(struct schedule *schedule)
{
    struct examination *examination = schedule->examination;
    for (int i = 0; i < ROW_COUNT; i++) {
        struct row *row = &examination->rows[i];
        if ((options.families & 1U << row->family) != 0 &&
            (row->memory == PROBED_HOST || examination_has_gpu(examination))) {
            row->state = ROW_WAITING;
        }
    }
    schedule->most_busy = jobs_side_by_side(examination);
    while (may_go_on(schedule) &&
           count_rows(examination, ROW_WAITING) + count_rows(examination, ROW_TAKEN) > 0) {
        int room = schedule->most_busy - count_jobs(schedule, true);
        while (room > 0 && count_rows(examination, ROW_WAITING) > 0 && start_job(schedule, room)) {
            room--;
        }
        attend_to_all(schedule);
    }
    if (count_rows(examination, ROW_WAITING) + count_rows(examination, ROW_TAKEN) > 0) {
        bool is_late = schedule->false_starts < MOST_FALSE_STARTS;
        snprintf(examination->shortfall, sizeof examination->shortfall, "%s%.*s",
                 is_late ? "time ran out; give a longer --time-limit"
                         : "no more jobs would start: ",
                 is_late ? 0 : (int)strcspn(schedule->excuse, "\n"), schedule->excuse);
    }
}

bool examine(struct examination *examination)
{
    static struct schedule schedule;
    schedule.examination = examination;
    schedule.start = seconds_now();
    schedule.deadline = schedule.start + (double)options.time_limit;
    for (int i = 0; i < ROW_COUNT; i++) {
        examination->rows[i] = (struct row){.family = i % FAMILY_OTHER, .memory = i / FAMILY_OTHER};
    }
    const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction before; /* nohup has its way */
        if (sigaction(endings[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN) {
            sigaction(endings[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
        }
    }
    signal(SIGCHLD, SIG_DFL);
    bool has_facts = gather_facts(&schedule);
    if (has_facts) {
        try_rows(&schedule);
    }
    end_all(&schedule, !may_go_on(&schedule));
    if (is_interrupted) {
        log_error("doctor was interrupted, and has saved nothing");
    } else if (!has_facts) {
        explain_no_facts(&schedule);
    }
    return has_facts && !is_interrupted;
}
