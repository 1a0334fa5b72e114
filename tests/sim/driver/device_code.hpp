/* What nvcc gives a kernel, for the host's C++ compiler. */
#ifndef TESTS_SIM_DRIVER_DEVICE_CODE_HPP
#define TESTS_SIM_DRIVER_DEVICE_CODE_HPP

extern "C" {
#include "tests/sim/driver/kernel.h"
}

#include <stdint.h>
#include <string.h>

#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define SIM_UNCHECKED __attribute__((no_sanitize_address))

#define threadIdx (sim_thread.thread)
#define blockIdx (sim_thread.block)
#define blockDim (sim_thread.block_size)
#define gridDim (sim_thread.grid_size)

struct alignas(8) uint2 {
    unsigned x, y;
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

struct alignas(16) ulonglong2 {
    unsigned long long x, y;
};

template <typename T> T min(T a, T b)
{
    return a < b ? a : b;
}

template <typename T> T max(T a, T b)
{
    return a > b ? a : b;
}

template <typename T> T atomicCAS(T *word, decltype(+*word) expected, decltype(+*word) value)
{
    T found = expected;
    T wanted = value;
    sim_check_access(word, sizeof *word);
    __atomic_compare_exchange(word, &found, &wanted, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return found;
}

template <typename T, typename Change> T sim_update(T *word, Change change)
{
    sim_check_access(word, sizeof *word);
    T before = *word;
    T after;
    do {
        after = change(before);
    } while (!__atomic_compare_exchange(word, &before, &after, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST));
    return before;
}

template <typename T> T atomicAdd(T *word, decltype(+*word) value)
{
    return sim_update(word, [=](T before) { return before + value; });
}

template <typename T> T atomicExch(T *word, decltype(+*word) value)
{
    return sim_update(word, [=](T) { return value; });
}

template <typename T> T atomicOr(T *word, decltype(+*word) value)
{
    return sim_update(word, [=](T before) { return before | value; });
}

template <typename T> T atomicAnd(T *word, decltype(+*word) value)
{
    return sim_update(word, [=](T before) { return before & value; });
}

/* A block's threads run one after another, so each sees only what those before it have done. */
inline void __syncthreads()
{
}

SIM_UNCHECKED inline bool __syncthreads_or(bool own)
{
    static __thread bool any;
    return any = own || (threadIdx.x > 0 && any);
}

inline void *sim_memcpy(void *to, const void *from, size_t size)
{
    sim_check_access(to, size);
    sim_check_access(from, size);
    return memcpy(to, from, size);
}

#define __threadfence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define __threadfence_system() __threadfence()
#define __nanosleep sim_pause
#define clock64 sim_clock

template <typename Argument> Argument sim_argument_of(void (*kernel)(Argument));

SIM_UNCHECKED inline bool sim_advance(sim_index &index, const sim_index &size)
{
    if (++index.x < size.x) {
        return true;
    }
    index.x = 0;
    if (++index.y < size.y) {
        return true;
    }
    index.y = 0;
    index.z = (index.z + 1) % size.z;
    return index.z != 0;
}

template <auto kernel> SIM_UNCHECKED void sim_run_grid(const void *bytes)
{
    decltype(sim_argument_of(kernel)) argument;
    memcpy(&argument, bytes, sizeof argument);
    do {
        kernel(argument);
    } while (sim_advance(threadIdx, blockDim) || sim_advance(blockIdx, gridDim));
}

#define SIM_KERNEL(name)                                                                           \
    __attribute__((constructor)) static void sim_list_##name()                                     \
    {                                                                                              \
        static sim_kernel kernel = {#name, sizeof sim_argument_of(name), sim_run_grid<name>, 0};   \
        kernel.next = sim_kernels;                                                                 \
        sim_kernels = &kernel;                                                                     \
    }

#define memcpy sim_memcpy

#endif
