#include "cli/doctor/job.h"

#include "cli/doctor/rank.h"
#include "cli/options.h"
#include "common/array.h"
#include "common/parse.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Seconds. */
#define SHORTEST_START 30.0
#define GRACE 3.0

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void enter(struct job *job, enum job_phase phase)
{
    job->phase = phase;
    job->since = seconds_now();
}

static void append(char *text, size_t size, const char *between, const char *more)
{
    size_t used = strlen(text);
    snprintf(text + used, size - used, "%s%s", used > 0 ? between : "", more);
}

static void give_back_rows(struct job *job)
{
    for (int i = 0; i < job->row_count; i++) {
        job->rows[i]->state = job->rows[i]->state == ROW_TAKEN ? ROW_WAITING : job->rows[i]->state;
    }
    job->row_count = 0;
}

void job_start(struct job *job, double seconds_left)
{
    struct examination *examination = job->examination;
    const char *mpi = options.mpi != FAMILY_UNKNOWN ? mpi_family_names[options.mpi] : ANY_MPI;
    char lifetime[32], names[ROW_COUNT][48];
    snprintf(lifetime, sizeof lifetime, "%.0f", seconds_left + 2 * GRACE);
    char *words[ROW_COUNT + 8] = {examination->program, AS_RANK_FLAG, (char *)mpi, lifetime,
                                  examination->scratch};
    char **next = words;
    while (*next != NULL) {
        next++;
    }
    for (int i = 0; i < job->row_count; i++) {
        snprintf(names[i], sizeof names[i], "%s/%s", family_names[job->rows[i]->family],
                 probed_memory_names[job->rows[i]->memory]);
        *next++ = names[i];
    }
    enter(job, JOB_STARTING);
    if (!launch_start(&job->launch, options.launcher, words)) {
        append(job->chatter, sizeof job->chatter, "\n", strerror(errno));
        give_back_rows(job);
        enter(job, JOB_FREE);
    }
}

void job_stop(struct job *job)
{
    give_back_rows(job);
    if (job->phase != JOB_FREE && job->phase != JOB_ENDING) {
        launch_ask_to_end(&job->launch);
        enter(job, JOB_ENDING);
    }
}

static int cell_count(const struct job *job)
{
    return job->row_count * PROBED_SIZE_COUNT;
}

static struct row *note(struct job *job, enum finding finding)
{
    struct row *row = job->rows[job->cell / PROBED_SIZE_COUNT];
    int size = job->cell % PROBED_SIZE_COUNT;
    uint8_t *findings = job->examination->diagnosis.findings[row->family][row->memory];
    findings[size] = (uint8_t)finding;
    if (finding != FINDING_WORKS) {
        memset(findings + size + 1, FINDING_UNTRIED, (size_t)(PROBED_SIZE_COUNT - size - 1));
    }
    if (finding != FINDING_WORKS || size + 1 == PROBED_SIZE_COUNT) {
        row->state = ROW_SETTLED;
    }
    return row;
}

static void pass_cells_before(struct job *job, int cell)
{
    for (; job->cell < cell && job->cell < cell_count(job); job->cell++) {
        note(job, FINDING_WORKS);
    }
}

static void fail(struct job *job, enum finding finding, const char *detail)
{
    if (job->cell < cell_count(job)) {
        struct row *row = note(job, finding);
        snprintf(row->detail, sizeof row->detail, "%s", detail);
    }
    job_stop(job);
}

/* Findings count only if they are of the MPI and the GPU that the result will name. */
static void take_ready(struct job *job)
{
    char(*first)[FACT_SIZE] = job->examination->facts;
    if (first[FACT_KEY][0] == '\0') {
        memcpy(first, job->facts, sizeof job->facts);
    }
    if (strcmp(first[FACT_KEY], job->facts[FACT_KEY]) != 0) {
        snprintf(job->chatter, sizeof job->chatter,
                 "the MPI or its settings differ from job to job");
    } else if (examination_has_gpu(job->examination) && job->facts[FACT_GPU][0] == '\0') {
        snprintf(job->chatter, sizeof job->chatter, "%.256s", job->facts[FACT_NO_GPU]);
    } else {
        job->has_started = true;
        job->chatter[0] = '\0';
        enter(job, JOB_TRYING);
        return;
    }
    job_stop(job);
}

static void take_progress(struct job *job, const char *word, const char *text)
{
    char *rest;
    long cell = strtol(text, &rest, 10);
    unsigned finding;
    if (strcmp(word, "done") == 0) {
        pass_cells_before(job, cell_count(job));
        give_back_rows(job);
        enter(job, JOB_LEAVING);
    } else if (rest == text || cell < job->cell || cell > cell_count(job)) {
        return;
    } else if (strcmp(word, "trying") == 0) {
        pass_cells_before(job, (int)cell);
        snprintf(job->call, sizeof job->call, "%s", rest + strspn(rest, " "));
        enter(job, JOB_TRYING);
    } else if (parse_word(word, finding_names, FINDING_COUNT, &finding)) {
        pass_cells_before(job, (int)cell);
        fail(job, finding, rest + strspn(rest, " "));
    }
}

static void take_line(void *state, char *line)
{
    struct job *job = state;
    /* A launcher may put the rank before it. */
    char *text = strstr(line, PROBE_MARK);
    if (!job_is_busy(job) || line[strspn(line, " -=")] == '\0') {
        return;
    }
    if (text == NULL) {
        append(job->chatter, sizeof job->chatter, "\n", line);
        return;
    }
    text += strlen(PROBE_MARK);
    const char *word = strsep(&text, " ");
    const char *rest = text != NULL ? text : "";
    unsigned fact;
    if (job->phase == JOB_TRYING) {
        take_progress(job, word, rest);
    } else if (parse_word(word, fact_names, FACT_COUNT, &fact)) {
        /* Ranks that each take themselves for the whole job all give their facts. */
        job->facts[fact][0] = (char)(fact == FACT_SETTING ? job->facts[fact][0] : '\0');
        append(job->facts[fact], FACT_SIZE, " ", rest);
    } else if (strcmp(word, "ready") == 0) {
        take_ready(job);
    } else if (job->row_count > 0 && strcmp(word, "trying") != 0) {
        /* Another rank's failure has overtaken rank 0's facts. */
        snprintf(job->early, sizeof job->early, "%s %s", word, rest);
    }
    if (job->phase == JOB_TRYING && job->early[0] != '\0') {
        text = job->early;
        word = strsep(&text, " ");
        take_progress(job, word, text);
        job->early[0] = '\0';
    }
}

/* Its last lines may be lost, so the blame is sure only for the row that it began with. */
static void take_silent_end(struct job *job, int status)
{
    if (job->cell >= PROBED_SIZE_COUNT && job->cell < cell_count(job)) {
        job->rows[job->cell / PROBED_SIZE_COUNT]->must_lead = true;
        job_stop(job);
        return;
    }
    char detail[512];
    snprintf(detail, sizeof detail, "%s: the job ended with status %d%s%.*s", job->call, status,
             job->chatter[0] != '\0' ? ": " : "", (int)strcspn(job->chatter, "\n"), job->chatter);
    fail(job, FINDING_CRASHES, detail);
}

void job_attend(struct job *job)
{
    if (job->phase == JOB_FREE) {
        return;
    }
    /* Asked first, so that all that an ended launcher wrote is read below. */
    int status = launch_status(&job->launch);
    launch_read(&job->launch, take_line, job);
    uint64_t patience = options.patience;
    double waited = seconds_now() - job->since;
    char text[256];
    if (job->phase == JOB_STARTING &&
        (status >= 0 || (waited > SHORTEST_START && waited > 3 * (double)patience))) {
        snprintf(text, sizeof text,
                 status >= 0 ? "it ended with status %d" : "no word came in %d s",
                 status >= 0 ? status : (int)waited);
        append(job->chatter, sizeof job->chatter, "\n", text);
        job_stop(job);
    } else if (job->phase == JOB_TRYING && status >= 0) {
        take_silent_end(job, status);
    } else if (job->phase == JOB_TRYING && waited > (double)patience) {
        snprintf(text, sizeof text, "%s: not done after %" PRIu64 " s", job->call, patience);
        fail(job, FINDING_HANGS, text);
    } else if (job->phase == JOB_LEAVING && (status >= 0 || waited > GRACE)) {
        job_stop(job);
    } else if (job->phase == JOB_ENDING &&
               ((status >= 0 && job->launch.output < 0) || waited > GRACE)) {
        launch_finish(&job->launch);
        enter(job, JOB_FREE);
    }
}
