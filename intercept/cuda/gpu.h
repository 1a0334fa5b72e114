/* The layer's one interface to the GPU. It knows nothing of MPI. Any thread may call; the thread's
 * current context and the program's last CUDA error stay as they were. A function that returns
 * false or null has logged the cause. */
#ifndef INTERCEPT_CUDA_GPU_H
#define INTERCEPT_CUDA_GPU_H

#include "common/terms.h"
#include "intercept/cuda/layout.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* False in a build without CUDA, where all memory is host memory. */
bool gpu_is_built_in(void);

/* For each object that has just been loaded, with that many in all, before any of them runs. */
struct object;
void gpu_notice_library(const struct object *object, size_t new_objects);

/* Around the job, inside the recording. gpu_finish hands the last timings to the trace. */
void gpu_start(bool staging);
void gpu_finish(void);

struct gpu_context;

struct memory {
    enum memory_kind kind;
    int device;                  /* -1 for host and pinned memory */
    struct gpu_context *context; /* likewise null, or if the driver failed; never freed */
    bool is_on_peer;             /* another GPU's memory, which the layer has mapped for this one */
};

static inline bool memory_is_on_gpu(struct memory memory)
{
    return memory.kind == MEMORY_DEVICE || memory.kind == MEMORY_MANAGED;
}

/* False for as long as the program has not loaded CUDA: all memory is host memory then. */
bool gpu_may_have_memory(void);

/* Loads nothing and makes no context. Quick while the program has not loaded CUDA. */
struct memory gpu_classify(const void *address);

/* For an address in GPU memory. */
bool gpu_is_one_allocation(const void *first, uint64_t bytes);

/* Waits for the program's work on that GPU as far as the `sync` setting asks. */
bool gpu_await_program(struct memory memory);
bool gpu_await_program_everywhere(void);

/* Whether work that the program queued on that GPU is known to be unfinished. */
bool gpu_program_is_busy(struct memory memory);

/* Host memory to stage through: pinned up to the cap, pageable past it. Aligned for any type. */
struct bounce {
    char *bytes;
    size_t size; /* at least what was asked for */
    bool pinned;
    bool is_lent; /* the caller's own memory, never given back */
};

/* A pinned bounce may span registrations: only gpu_download and gpu_upload may copy with it. */
struct bounce *gpu_bounce_take(struct memory near, size_t size);
void gpu_bounce_give(struct bounce *bounce); /* no copy may be using it; null is allowed */

/* Something to do once a batch has finished, whether it failed or not. */
struct gpu_sequel {
    void (*run)(struct gpu_sequel *sequel);
    struct gpu_sequel *next;
};

/* Copies that one thread queues and then awaits together; they run in any order. All zeros is an
 * empty batch. */
struct gpu_batch {
    struct gpu_lane *lanes;
    struct gpu_sequel *sequels;
    bool failed;
    bool joins; /* between gpu_begin_joining and gpu_end_joining */
};

static inline bool gpu_batch_is_empty(const struct gpu_batch *batch)
{
    return !batch->lanes && !batch->sequels && !batch->failed;
}

static inline void gpu_batch_add_sequel(struct gpu_batch *batch, struct gpu_sequel *sequel)
{
    sequel->next = batch->sequels;
    batch->sequels = sequel;
}

/* Queue a copy between a stretch of device or managed memory and its packed bytes in a bounce. No
 * byte outside the stretch is written. Neither needs the program's kernels to end. */
void gpu_download(struct gpu_batch *batch, struct memory memory, const struct stretch *from,
                  struct bounce *to, size_t offset);
void gpu_upload(struct gpu_batch *batch, struct memory memory, const struct stretch *to,
                struct bounce *from, size_t offset);

/* The copies queued between these two are the chunks of one transfer, and are timed as one: an
 * event costs as much as a small copy. */
static inline void gpu_begin_joining(struct gpu_batch *batch)
{
    batch->joins = true;
}

void gpu_end_joining(struct gpu_batch *batch);

/* Waits for all of the batch and empties it. False if any of it failed. */
bool gpu_await(struct gpu_batch *batch);

struct gpu_totals {
    uint64_t downloaded; /* bytes */
    uint64_t uploaded;
    uint64_t copies;
    uint64_t pinned;        /* bytes that the pool holds */
    uint64_t cancellations; /* of kernels that found no room */
};

struct gpu_totals gpu_totals(void);

#endif
