/* The two ways of moving a stretch between the GPU and a bounce: copy engines and the pack kernel.
 * All that takes a transfer runs inside a visit to its lane's context. */
#ifndef INTERCEPT_CUDA_TRANSFER_H
#define INTERCEPT_CUDA_TRANSFER_H

#include "intercept/cuda/lane.h"
#include "intercept/cuda/layout/box.h"
#include "intercept/cuda/pack_job.h"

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
    bool writes_device_memory; /* and not managed or host memory, if that is known */
};

/* The driver takes no other box as one copy. Needs no context. */
bool is_in_one_allocation(const struct box *box);

/* Whether a few copies can move the stretch at about the speed of the bus. */
bool copies_suit(const struct transfer *transfer);
bool copies_queue(const struct transfer *transfer);

/* Queues them on the lane's stream for copies, untimed, and waits for that stream. */
bool copies_make(struct transfer transfer);

/* Whether the kernel is loaded. Loads it if the context falls idle soon, since loading waits for
 * the program's kernels, and one of those may be waiting for this very transfer. */
bool kernel_is_ready(struct gpu_context *current);

/* For when the program's kernels are known to have ended, or cannot be waiting for MPI. */
void kernel_load_now(struct gpu_context *current);

/* Whether the lane has, or can get, the device memory that the kernel needs for this transfer. */
bool kernel_reserve(const struct transfer *transfer);
bool kernel_queue(const struct transfer *transfer, _Atomic uint32_t *signal);

/* A kernel's argument, but for its table. Fitting chooses its unit, and returns the blocks. */
struct pack_job pack_job_for(const struct stretch *stretch, const void *packed, bool unpacks);
unsigned pack_job_fit(struct pack_job *job, const struct layout *layout, unsigned most_blocks);

/* The bytes of device memory that a layout takes; 0 if a kernel's argument can hold it. */
size_t tables_need(const struct layout *layout);
bool tables_make_room(struct lane_tables *tables, size_t wanted);
CUdeviceptr tables_add(struct lane_tables *tables, const struct layout *layout);

/* For gpu_totals. */
void transfer_count(bool upload, uint64_t bytes);

#endif
