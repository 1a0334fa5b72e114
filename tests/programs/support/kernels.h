/* A few kernels, run in the current context. Their pattern is that of random_bytes. */
#ifndef TESTS_PROGRAMS_SUPPORT_KERNELS_H
#define TESTS_PROGRAMS_SUPPORT_KERNELS_H

#include "tests/programs/support/driver.h"

#include <stdint.h>

/* The others do this when they must, but loading waits for running kernels. Not thread-safe. */
void kernels_load(void);

/* These two only queue their kernel. A tick is about a nanosecond. */
void kernel_fill(CUstream stream, void *bytes, size_t size, uint64_t seed);
void kernel_delay(CUstream stream, long long ticks);

/* How many bytes a kernel, on a stream that waits for no other, finds wrong. */
unsigned kernel_count_wrong(const void *bytes, size_t size, uint64_t seed);

/* One kernel that runs until spin_stop. Nothing may be freed meanwhile: that would wait for it.
 * spin_stop fails the test if the kernel gave up first, after about 20 seconds. */
void spin_start(CUstream stream);
void spin_start_filling(CUstream stream); /* it leaves no room for another */
void spin_stop(CUstream stream);

/* A stream that does not synchronise with the default one. */
CUstream stream_new(void);

#endif
