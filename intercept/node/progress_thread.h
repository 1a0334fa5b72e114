/* Keeps the mappings between local peers in step with the program's allocations. A progress thread
 * does that, since the program may free memory and then make no MPI call for a long time. It calls
 * CUDA and never MPI, and no message waits for it while the GPU has room for a kernel. */
#ifndef INTERCEPT_NODE_PROGRESS_THREAD_H
#define INTERCEPT_NODE_PROGRESS_THREAD_H

#include "intercept/cuda/gpu.h"

/* Before memory is exported or mapped. False, after a warning, if none may be. */
bool progress_thread_start(void);

/* Has the peers unmap an allocation that is about to be freed. */
void progress_thread_withdraw(const void *doomed);

/* Lets go of all device memory, this rank's and its peers'. */
void progress_thread_finish(void);

#endif
