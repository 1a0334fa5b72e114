/* For unit tests that call the simulated driver. */
#ifndef TESTS_SIM_EXPECT_CUDA_H
#define TESTS_SIM_EXPECT_CUDA_H

#include "tests/sim/probes.h"
#include "tests/sim/sim.h"
#include "tests/support/unit/expect.h"

#include <cuda.h>
#include <unistd.h>

#define EXPECT_CUDA(call) EXPECT_EQUAL(call, CUDA_SUCCESS)
#define EXPECT_ERROR(call, error) EXPECT_EQUAL(call, CUDA_ERROR_##error)

static inline CUcontext use_primary_context(CUdevice device)
{
    CUcontext context;
    EXPECT_CUDA(cuInit(0));
    EXPECT_CUDA(cuDevicePrimaryCtxRetain(&context, device));
    EXPECT_CUDA(cuCtxSetCurrent(context));
    return context;
}

static inline CUstream new_stream(unsigned flags)
{
    CUstream stream;
    EXPECT_CUDA(cuStreamCreate(&stream, flags));
    return stream;
}

static inline CUdeviceptr new_device_memory(size_t size)
{
    CUdeviceptr address;
    EXPECT_CUDA(cuMemAlloc(&address, size));
    return address;
}

static inline uint32_t *new_pinned_zeros(size_t count)
{
    void *words;
    EXPECT_CUDA(cuMemAllocHost(&words, count * sizeof(uint32_t)));
    EXPECT_CUDA(cuMemsetD32((CUdeviceptr)words, 0, count));
    return words;
}

static inline CUfunction load_probe(const char *name)
{
    CUmodule module;
    CUfunction function;
    EXPECT_CUDA(cuModuleLoadData(&module, "any image"));
    EXPECT_CUDA(cuModuleGetFunction(&function, module, name));
    return function;
}

static inline void launch_probe(CUfunction function, void *words, uint32_t count, CUstream stream)
{
    struct probe probe = {words, count};
    EXPECT_CUDA(cuLaunchKernel(function, 2, 1, 1, 3, 1, 1, 0, stream, (void *[]){&probe}, NULL));
}

static inline void await_word(const volatile uint32_t *word)
{
    while (*word == 0) {
        usleep(100);
    }
}

/* Returns once the kernel runs. It ends when the word returned is set. */
static inline volatile uint32_t *start_spinning(CUstream stream)
{
    uint32_t *words = new_pinned_zeros(2);
    launch_probe(load_probe("probe_spin"), words, 0, stream);
    await_word(&words[1]);
    return words;
}

#endif
