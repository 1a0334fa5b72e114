/* The argument of the pack kernel. */
#ifndef INTERCEPT_CUDA_PACK_JOB_H
#define INTERCEPT_CUDA_PACK_JOB_H

#include "intercept/cuda/launch_control.h"
#include "intercept/layout/node.h"

enum {
    PACK_INLINE_NODES = 16,
    PACK_BLOCK_THREADS = 256
};

struct pack_job {
    uint64_t base;
    uint64_t packed;
    uint64_t first;
    uint64_t bytes;
    uint64_t table; /* the nodes in device memory, or 0 if they are in `nodes` */
    uint32_t root;
    uint16_t unit; /* bytes moved at a time: 1, 2, 4, 8 or 16 */
    uint16_t unpack;
    struct layout_node nodes[PACK_INLINE_NODES];
};

struct pack_launch {
    struct launch_control control;
    struct pack_job job;
};

#endif
