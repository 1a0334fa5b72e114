/* For unit tests of the GPU interface. */
#ifndef TESTS_SUPPORT_UNIT_GPU_SUPPORT_H
#define TESTS_SUPPORT_UNIT_GPU_SUPPORT_H

#include "common/settings.h"
#include "intercept/cuda/gpu.h"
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

static inline bool move(const struct stretch *stretch, struct bounce *bounce, size_t offset,
                        bool upload)
{
    struct gpu_batch batch = {0};
    (upload ? gpu_upload : gpu_download)(&batch, gpu_classify(stretch->base), stretch, bounce,
                                         offset);
    return gpu_await(&batch);
}

/* Uploads noise and downloads it again. */
static inline void expect_round_trip(struct stretch stretch)
{
    struct memory memory = gpu_classify(stretch.base);
    struct bounce *out = gpu_bounce_take(memory, stretch.bytes);
    struct bounce *back = gpu_bounce_take(memory, stretch.bytes);
    fill_with_noise(out->bytes, stretch.bytes);
    EXPECT(move(&stretch, out, 0, true) && move(&stretch, back, 0, false));
    EXPECT(memcmp(out->bytes, back->bytes, stretch.bytes) == 0);
    gpu_bounce_give(back);
    gpu_bounce_give(out);
}

static inline struct stretch bytes_at(void *base, size_t bytes)
{
    return (struct stretch){.base = base, .bytes = bytes};
}

/* Runs of 8 bytes at uneven distances, within 32 bytes each. Only the kernel suits them. */
static inline struct stretch scattered(void *base, int64_t pieces)
{
    struct layout_builder builder = {0};
    struct layout_list list = {0};
    for (int64_t i = 0; i < pieces; i++) {
        layout_append(&builder, &list, layout_shift(layout_run(8), i * 32 + i % 2 * 8));
    }
    struct stretch stretch = bytes_at(base, (size_t)pieces * 8);
    EXPECT(layout_finish(&builder, layout_join(&builder, &list), pieces * 32, 0, &stretch.layout));
    return stretch;
}

#endif
