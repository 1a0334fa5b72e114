/* Keeps the mappings between neighbours in step with the program's allocations. A progress thread
 * does that, since the program may free memory and then make no MPI call for a long time. It calls
 * CUDA and never MPI, and no message waits for it while the GPU has room for a kernel. */
#ifndef INTERCEPT_STAGE_SHORTCUT_UPKEEP_H
#define INTERCEPT_STAGE_SHORTCUT_UPKEEP_H

#include "intercept/cuda/gpu.h"

/* For each call of the program's own with a GPU buffer: opens the short cuts to this rank, and maps
 * what the neighbours have asked for. */
void shortcuts_keep_up(struct memory near);

/* Before memory is exported or mapped. False, after a warning, if none may be. */
bool upkeep_start(void);

/* Has the neighbours unmap an allocation that is about to be freed. */
void upkeep_withdraw(const void *doomed);

/* Lets go of all device memory, this rank's and its neighbours'. */
void upkeep_finish(void);

#endif
