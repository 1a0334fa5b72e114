/* The two ways of moving a stretch between the GPU and a bounce: copy engines and the pack kernel.
 * All that takes a transfer runs inside a visit to its lane's context. */
#ifndef INTERCEPT_CUDA_TRANSFER_H
#define INTERCEPT_CUDA_TRANSFER_H

#include "intercept/cuda/lane.h"
#include "intercept/cuda/layout/box.h"

enum packed_home {
    PACKED_PAGEABLE,
    PACKED_IN_POOL,
    PACKED_PINNED, /* in one registration outside the pool */
    PACKED_ON_GPU  /* only for the kernel */
};

struct transfer {
    struct gpu_lane *lane;
    CUstream stream;
    struct stretch stretch;
    char *packed;
    enum packed_home home;
    bool upload;
};

/* The driver takes no other box as one copy. Needs no context. */
bool is_in_one_allocation(const struct box *box);

/* Whether a few copies can move the stretch at about the speed of the bus. */
bool copies_suit(const struct transfer *transfer);
bool copies_queue(const struct transfer *transfer);

/* Whether the kernel is loaded. Loads it if the context falls idle soon, since loading waits for
 * the program's kernels, and one of those may be waiting for this very transfer. */
bool kernel_is_ready(struct gpu_context *current);

/* Looks that many times, 50 µs apart. */
bool context_falls_idle(struct gpu_context *current, int polls);

/* For when the program's kernels are known to have ended, or cannot be waiting for MPI. */
void kernel_load_now(struct gpu_context *current);

/* Whether the lane has, or can get, the device memory that the kernel needs for this transfer. */
bool kernel_reserve(const struct transfer *transfer);
bool kernel_queue(const struct transfer *transfer);

#endif
