/* The arguments of the kernels that fill and empty a stream buffer, and then tell the host. */
#ifndef INTERCEPT_CUDA_STREAM_JOB_H
#define INTERCEPT_CUDA_STREAM_JOB_H

#include "intercept/cuda/pack_job.h"
#include "intercept/cuda/rows_job.h"

enum {
    MOST_STREAM_ROWS = 8
};

struct stream_signal {
    uint64_t finished_threads; /* a counter that is 0 between kernels */
    uint64_t reached;          /* gets `number` */
    uint32_t number;
    uint32_t unpacks;
    uint32_t count_offset; /* when unpacking, the host says how many bytes there are this far before
                              them */
};

struct stream_pack_job {
    struct pack_job pack;
    struct stream_signal signal;
};

/* For contiguous bytes, which are quicker without a layout. Each row of the grid makes one copy. */
struct stream_rows_job {
    struct stream_signal signal;
    struct row_copy rows[MOST_STREAM_ROWS];
};

#endif
