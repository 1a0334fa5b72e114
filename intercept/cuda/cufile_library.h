/* NVIDIA's cuFile, loaded when a transfer first needs it. */
#ifndef INTERCEPT_CUDA_CUFILE_LIBRARY_H
#define INTERCEPT_CUDA_CUFILE_LIBRARY_H

#include "intercept/cuda/context.h"
#include "intercept/cuda/cufile_abi.h"

#define CUFILE_FUNCTIONS(X)                                                                        \
    X(cuFileDriverOpen)                                                                            \
    X(cuFileDriverClose_v2)                                                                        \
    X(cuFileHandleRegister)                                                                        \
    X(cuFileHandleDeregister)                                                                      \
    X(cuFileRead)                                                                                  \
    X(cuFileWrite)

struct cufile {
#define CUFILE_MEMBER(name) __typeof__(name) *(name);
    CUFILE_FUNCTIONS(CUFILE_MEMBER)
#undef CUFILE_MEMBER
};

/* Filled in once cufile_enter has said yes. */
extern struct cufile cufile;

/* Around a file's use of cuFile. It is open only while it is held, since it cannot outlive a reset
 * of the GPU, which many programs make when they have done. */
void cufile_hold(void);
void cufile_release(void);

/* Brackets cuFile's calls, as context_enter does the driver's. False if cuFile cannot be had, or
 * must not be used in that context now. Leave only if entering succeeded. */
bool cufile_enter(struct gpu_context *context, struct context_guard *guard);
void cufile_leave(struct context_guard *guard);

/* Allows a handle that has gone with cufile_finish. */
void cufile_deregister(void *handle);

void cufile_finish(void);

#endif
