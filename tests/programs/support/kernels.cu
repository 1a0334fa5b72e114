#include "tests/programs/support/kernel_arguments.h"
#include "tests/programs/support/splitmix.h"

extern "C" __global__ void test_spin(struct spin_argument argument)
{
    /* One thread keeps its warp's room, and more would crowd the bus. */
    if (threadIdx.x % 32 != 0) {
        return;
    }
    long long start = clock64();
    while (!(argument.flags && argument.flags->released)) {
        if (clock64() - start > argument.ticks) {
            if (argument.flags) {
                argument.flags->gave_up = 1;
            }
            return;
        }
        __nanosleep(100000);
    }
}

static __device__ unsigned char pattern_byte(uint64_t seed, size_t index)
{
    return (unsigned char)(splitmix(seed, index / 8) >> (index % 8 * 8));
}

extern "C" __global__ void test_fill(struct pattern_argument argument)
{
    size_t step = gridDim.x * blockDim.x;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < argument.size; i += step) {
        argument.bytes[i] = pattern_byte(argument.seed, i);
    }
}

extern "C" __global__ void test_verify(struct pattern_argument argument)
{
    size_t step = gridDim.x * blockDim.x;
    unsigned wrong = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < argument.size; i += step) {
        wrong += argument.bytes[i] != pattern_byte(argument.seed, i);
    }
    if (wrong > 0) {
        atomicAdd(argument.wrong, wrong);
    }
}
