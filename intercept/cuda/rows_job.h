/* The argument of the kernel that makes many copies at once. */
#ifndef INTERCEPT_CUDA_ROWS_JOB_H
#define INTERCEPT_CUDA_ROWS_JOB_H

#include "intercept/cuda/launch_control.h"

#include <stdint.h>

enum {
    MOST_ROWS = 64,
    ROWS_BLOCK_THREADS = 256,
    ROWS_UNITS_IN_FLIGHT = 4 /* for each thread */
};

struct row_copy {
    uint64_t to;
    uint64_t from;
    uint64_t bytes;
};

struct rows_job {
    struct launch_control control;
    struct row_copy rows[MOST_ROWS];
};

#endif
