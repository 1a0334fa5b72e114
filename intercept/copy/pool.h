/* Host memory that the GPU copies to and from. The terms of cuda/gpu.h hold here too. */
#ifndef INTERCEPT_COPY_POOL_H
#define INTERCEPT_COPY_POOL_H

#include "intercept/cuda/gpu.h"

/* Aligned for any type. A pinned one may span registrations, so only copy_start may copy with it.
 */
struct bounce {
    char *bytes;
    size_t size; /* at least what was asked for */
    bool pinned;
};

/* Pinned up to the limit, and pageable past it. `near` has the context to pin it in. */
struct bounce *bounce_take(struct memory near, size_t size);

/* For a thread that must not call CUDA. */
struct bounce *bounce_take_pageable(size_t size);

void bounce_give(struct bounce *bounce); /* no copy may be using it; null is allowed */

/* Takes that much of the pinned limit away from the pool, before its first use. */
void pool_set_aside(size_t size);

/* Host memory of the caller's that stays mapped for ever. */
struct pinning {
    char *start;
    size_t size;
    _Atomic(struct gpu_context *) owner;
    _Atomic bool is_refused;
};

/* Pins it unless it is pinned, which a reset undoes. False if it stays pageable. */
bool pinning_ensure(struct pinning *pinning, struct memory near);

#endif
