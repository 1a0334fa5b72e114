/* One range of addresses, as long as the cap allows, that is pinned piece by piece from its start
 * and never unpinned. Each piece is a registration, which a single copy must not leave. */
#ifndef INTERCEPT_COPY_PINNED_H
#define INTERCEPT_COPY_PINNED_H

#include "intercept/cuda/context.h"

/* Pins at least `wanted` more bytes, straight after those of the last call. Returns them, or null
 * if the cap or the driver forbids it. One caller at a time. */
char *pinned_grow(struct gpu_context *near, size_t wanted, size_t *added);

/* With a context entered: pins any memory, or warns once. */
bool pinned_register(char *start, size_t size);

uint64_t pinned_total(void);

/* Bytes from `address` to the end of its registration. */
size_t pinned_run_length(const char *address);

/* With a context entered: whether the registration that holds `address` is pinned. Registers it
 * again if it went with a context that was reset. */
bool pinned_confirm(const char *address, struct gpu_context *current);

#endif
