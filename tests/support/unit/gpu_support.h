/* For unit tests of the GPU interface. */
#ifndef TESTS_SUPPORT_UNIT_GPU_SUPPORT_H
#define TESTS_SUPPORT_UNIT_GPU_SUPPORT_H

#include "common/settings.h"
#include "intercept/copy/copy.h"
#include "tests/sim/expect_cuda.h"
#include "tests/support/unit/random_layout.h"

#include <sys/wait.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Runs a test in a process of its own, which has a new pool and an uninitialised driver. */
#define RUN_ALONE(test) run_alone(test, #test)

static inline void run_alone(void (*test)(void), const char *name)
{
    pid_t child = fork();
    if (child == 0) {
        test();
        exit(EXIT_SUCCESS);
    }
    int status = -1;
    waitpid(child, &status, 0);
    expect_equal(status, 0, name, __FILE__, __LINE__);
}

static inline char *new_device_bytes(size_t size)
{
    return (char *)new_device_memory(size);
}

static inline struct region region_of(struct slice slice)
{
    return (struct region){.slice = slice, .memory = gpu_classify(slice.base)};
}

static inline void start_move(struct batch *batch, const struct slice *slice, struct bounce *bounce,
                              size_t offset, bool upload)
{
    struct region host = region_part(region_of_bounce(bounce), offset, slice->bytes);
    copy_start(batch, upload ? region_of(*slice) : host, upload ? host : region_of(*slice));
}

static inline bool move(const struct slice *slice, struct bounce *bounce, size_t offset,
                        bool upload)
{
    struct batch batch = {0};
    start_move(&batch, slice, bounce, offset, upload);
    return batch_wait(&batch);
}

/* Uploads noise and downloads it again. */
static inline void expect_round_trip(struct slice slice)
{
    struct memory memory = gpu_classify(slice.base);
    struct bounce *out = bounce_take(memory, slice.bytes);
    struct bounce *back = bounce_take(memory, slice.bytes);
    fill_with_noise(out->bytes, slice.bytes);
    EXPECT(move(&slice, out, 0, true) && move(&slice, back, 0, false));
    EXPECT(memcmp(out->bytes, back->bytes, slice.bytes) == 0);
    bounce_give(back);
    bounce_give(out);
}

static inline struct slice bytes_at(void *base, size_t bytes)
{
    return (struct slice){.base = base, .bytes = bytes};
}

/* Runs of 8 bytes at uneven distances, within 32 bytes each. Only the kernel suits them. */
static inline struct slice scattered(void *base, int64_t pieces)
{
    struct layout_builder builder = {0};
    struct layout_list list = {0};
    for (int64_t i = 0; i < pieces; i++) {
        layout_append(&builder, &list, layout_shift(layout_run(8), i * 32 + i % 2 * 8));
    }
    struct slice slice = bytes_at(base, (size_t)pieces * 8);
    EXPECT(layout_finish(&builder, layout_join(&builder, &list), pieces * 32, 0, &slice.layout));
    return slice;
}

#endif
