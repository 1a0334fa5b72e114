/* Device memory and mappings that wait to be released until their context is idle. A thread sees
 * to them, for as long as there are any. */
#ifndef INTERCEPT_CUDA_RELEASE_H
#define INTERCEPT_CUDA_RELEASE_H

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool release_has_begun;

/* Releases what can be released now. */
void release_try(void);

/* For when something has failed that they may be in the way of: waits some seconds for them. */
void release_await_own(void);

enum {
    RELEASE_TIMEOUT_MS = 10000
};

#endif
