/* What ranks on one node need of the GPU to hand each other data. The terms of gpu.h hold here too,
 * but these log nothing when they must do without. */
#ifndef INTERCEPT_CUDA_SHARING_H
#define INTERCEPT_CUDA_SHARING_H

#include "intercept/cuda/gpu.h"

/* The same in every process. */
struct gpu_identity {
    char uuid[16];
    bool is_under_mps;
};

struct gpu_identity gpu_identity_of(struct memory memory);

struct gpu_allocation {
    char *start;
    size_t size;
    uint64_t id; /* never used again; 0 if the address is in no allocation that can be offered */
    bool is_unknown; /* the driver failed to say */
};

struct gpu_allocation gpu_allocation_at(const void *address);

/* Device memory that lasts as long as the context. Null unless the GPU has plenty to spare. */
char *gpu_allocate_spare(struct memory near, size_t size);

/* Host memory of the caller's that stays mapped for ever. */
struct gpu_pinning {
    char *start;
    size_t size;
    _Atomic(struct gpu_context *) owner;
    _Atomic bool is_refused;
};

/* Pins it unless it is pinned, which a reset undoes. A copy must stay within one pinning. */
bool gpu_pin(struct gpu_pinning *pinning, struct memory near);

/* Takes that much of the pinned limit away from the pool, before its first use. */
void gpu_set_pinned_aside(size_t size);

/* What gpu_watch_frees is given. Both run on the program's threads, inside its CUDA calls. */
struct gpu_free_watcher {
    void (*note_free)(void); /* it has freed device memory, or a whole context */
    /* Whether freed memory is still mapped on this node, so that it is worth waiting. If
     * `is_needed`, an allocation has failed, and spare memory is to be freed as well. */
    bool (*is_releasing)(bool is_needed, uint64_t patience);
};

/* False if the driver's calls cannot be watched. */
bool gpu_watch_frees(const struct gpu_free_watcher *watcher);

/* Queues the copy between a stretch and bytes in a row in the same GPU's memory, which may be
 * another process's. Copies of rows wait for gpu_await, and then share one launch. False, with
 * nothing queued, if the layer's kernels are not at hand. `signal` is null, or a pinned word
 * that becomes 1 when the copy is done. `memory` has the kind of what is written. */
bool gpu_copy_by_kernel(struct gpu_batch *batch, struct memory memory,
                        const struct stretch *stretch, char *row, bool to_row,
                        _Atomic uint32_t *signal);

/* Has the GPU set a pinned word after the batch's downloads. False if it cannot. */
bool gpu_signal(struct gpu_batch *batch, struct memory memory, _Atomic uint32_t *word,
                uint32_t value);

#endif
