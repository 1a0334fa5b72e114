/* Device memory that the layer allocates for the program. The terms of gpu.h hold here too, but
 * these log nothing: their caller tells every rank of a failure. */
#ifndef INTERCEPT_CUDA_ALLOCATION_H
#define INTERCEPT_CUDA_ALLOCATION_H

#include "intercept/cuda/mapping.h"

#include <stdatomic.h>

/* Device memory of the calling thread's context. Its context is null if the thread has none. */
struct memory gpu_memory_of_thread(void);

/* In the context of `near`, and fit for gpu_export. */
struct gpu_mapping gpu_allocate(struct memory near, size_t size);

/* Put off like gpu_unmap_then, and also until `*mappings` is 0 unless that is null. Allows memory
 * that has gone with its context, and none. */
void gpu_free_then(struct gpu_mapping *allocated, const atomic_int *mappings,
                   struct callback *callback);

static inline void gpu_free(struct gpu_mapping *allocated)
{
    gpu_free_then(allocated, NULL, NULL);
}

#endif
