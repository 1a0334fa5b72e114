/* One job of the probe, and what its output and its end say of its rows. */
#ifndef CLI_DOCTOR_JOB_H
#define CLI_DOCTOR_JOB_H

#include "cli/doctor/examination.h"
#include "cli/doctor/launch.h"

enum job_phase {
    JOB_FREE,
    JOB_STARTING,
    JOB_TRYING,
    JOB_LEAVING, /* it has no more to say, and may end by itself */
    JOB_ENDING   /* it has been told to */
};

struct job {
    struct examination *examination;
    struct launch launch;
    enum job_phase phase;
    double since; /* of the phase, or of its last word */
    struct row *rows[ROW_COUNT];
    int row_count;
    int cell; /* all before it have worked */
    char call[128];
    char early[512]; /* a failure that was reported before the job was known to be ready */
    char facts[FACT_COUNT][FACT_SIZE];
    char chatter[1024]; /* the first of the output that is not the probe's */
    bool has_started;   /* it got as far as trying, on the MPI and GPU that the first job had */
};

double seconds_now(void);

/* Its examination and rows are set. With no rows it only gathers the facts. */
void job_start(struct job *job, double seconds_left);

/* Takes in its output, and moves it on through its phases. Never waits. */
void job_attend(struct job *job);

/* Gives back the rows that it has not settled, and tells it to end. */
void job_stop(struct job *job);

static inline bool job_is_busy(const struct job *job)
{
    return job->phase == JOB_STARTING || job->phase == JOB_TRYING;
}

#endif
