/* The two ways in which the GPU copies between a slice and its packed bytes: the copy engines and
 * the pack kernel. All that takes a transfer runs with its lane's context entered. */
#ifndef INTERCEPT_COPY_ENGINE_H
#define INTERCEPT_COPY_ENGINE_H

#include "intercept/copy/lane.h"
#include "intercept/cuda/pack_job.h"
#include "intercept/layout/box.h"

struct transfer {
    struct lane *lane;
    CUstream stream;
    struct slice slice;
    char *packed;
    enum home home; /* of the packed bytes; HOME_ELSEWHERE is GPU memory, and only for kernels */
    bool upload;
    bool writes_device_memory; /* and not managed or host memory, if that is known */
};

/* The driver takes no other box as one copy. Needs no context. */
bool is_in_one_allocation(const struct box *box);

/* Whether a few copies can move the slice at about the speed of the bus. */
bool copies_suit(const struct transfer *transfer);
bool copies_queue(const struct transfer *transfer);

/* Queues them on the lane's stream for copies, untimed, and waits for that stream. */
bool copies_make(struct transfer transfer);

/* The driver's own copies, where the packed bytes are on a GPU too. Enters the context itself.
 * False, with nothing started, if they would be many. */
bool driver_copy_start(struct batch *batch, struct memory home, const struct transfer *transfer);

/* Whether a kernel can read and write the packed bytes where they are. */
bool kernel_reaches_packed(const struct transfer *transfer);

/* Whether the lane has, or can get, the device memory that the kernel needs for this transfer. */
bool kernel_reserve(const struct transfer *transfer);
bool kernel_queue(const struct transfer *transfer, _Atomic uint32_t *signal);

/* Device memory for packed bytes on their way to or from such a place. Empty if there is none. */
struct region kernel_scratch(struct lane *lane);

/* A kernel's argument, but for its table. Fitting chooses its unit, and returns the blocks. */
struct pack_job pack_job_for(const struct slice *slice, const void *packed, bool unpacks);
unsigned pack_job_fit(struct pack_job *job, const struct layout *layout, unsigned most_blocks);

/* The bytes of device memory that a layout takes; 0 if a kernel's argument can hold it. */
size_t tables_need(const struct layout *layout);
bool tables_make_room(struct lane_tables *tables, size_t wanted);
CUdeviceptr tables_add(struct lane_tables *tables, const struct layout *layout);

/* For copy_totals. */
void transfer_count(bool upload, uint64_t bytes);

#endif
