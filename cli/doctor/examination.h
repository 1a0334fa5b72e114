/* All that one run of doctor learns. */
#ifndef CLI_DOCTOR_EXAMINATION_H
#define CLI_DOCTOR_EXAMINATION_H

#include "cli/probe/protocol.h"
#include "common/diagnosis.h"

#include <limits.h>

enum {
    ROW_COUNT = FAMILY_OTHER * PROBED_MEMORY_COUNT,
    FACT_SIZE = 2048
};

enum row_state {
    ROW_UNWANTED,
    ROW_WAITING,
    ROW_TAKEN, /* by a job */
    ROW_SETTLED
};

/* A family on one kind of memory. Its sizes are tried in rising order, until one fails. */
struct row {
    enum call_family family;
    enum probed_memory memory;
    enum row_state state;
    bool must_lead;   /* a job died near it without a word, so it is to be first in its next */
    char detail[512]; /* of its failure */
};

struct examination {
    char program[PATH_MAX]; /* this one */
    char scratch[PATH_MAX]; /* for the probe's files */
    char facts[FACT_COUNT][FACT_SIZE];
    struct diagnosis diagnosis;
    struct row rows[ROW_COUNT]; /* by memory, then by family */
    char shortfall[FACT_SIZE];  /* why some wanted rows are not settled */
};

static inline bool examination_has_gpu(const struct examination *examination)
{
    return examination->facts[FACT_GPU][0] != '\0';
}

/* Runs the jobs. False, after saying why, if nothing could be learnt or a signal came. */
bool examine(struct examination *examination);

/* The MPI and the GPU, the table, and what failed. */
void print_findings(const struct examination *examination);

/* The claim's worth, and the command to use. `saved` is the result's path, or null. */
void print_advice(const struct examination *examination, const char *saved);

#endif
