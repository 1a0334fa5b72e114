/* Loads the layer's kernels into a context, at a moment when that cannot hang. */
#ifndef INTERCEPT_CUDA_MODULE_H
#define INTERCEPT_CUDA_MODULE_H

#include "intercept/cuda/context.h"

/* Whether they are loaded. Loads them if the context falls idle soon, since loading waits for the
 * program's kernels, and one of those may be waiting for this very transfer. */
bool kernel_is_ready(struct gpu_context *current);

/* For when the program's kernels are known to have ended, or cannot be waiting for MPI. */
void kernel_load_now(struct gpu_context *current);

#endif
