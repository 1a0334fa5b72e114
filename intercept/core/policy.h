/* Applies the job's decision to one call. A call is staged if any of its families is. */
#ifndef INTERCEPT_CORE_POLICY_H
#define INTERCEPT_CORE_POLICY_H

#include "intercept/core/layer.h"
#include "intercept/core/plan.h"

/* Whether such calls are staged whatever memory they have. The same on all ranks. */
static inline bool policy_always_stages(unsigned families)
{
    return (staged_for_all(&layer.staged) & families) != 0;
}

/* Whether they are for the memory at this address. */
bool policy_stages(unsigned families, struct memory memory, const void *address);

/* For a surveyed plan in a job that stages partly: marks the GPU buffers that go to the MPI. */
void policy_apply(struct plan *plan);

#endif
