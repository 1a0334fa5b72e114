/* A program that loads the driver late, with local scope, as a static CUDA runtime does. */
#include "intercept/cuda/gpu.h"
#include "tests/support/unit/expect.h"

#include <cuda.h>
#include <dlfcn.h>

#define CALL(library, function, ...)                                                               \
    EXPECT_EQUAL(((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__), CUDA_SUCCESS)

int main(void)
{
    int local;
    gpu_start(true);
    EXPECT_EQUAL(gpu_classify(&local).kind, MEMORY_HOST);
    EXPECT(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) == NULL);

    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    EXPECT(library != NULL);
    CUcontext context;
    CUdeviceptr address;
    CALL(library, cuInit, 0);
    CALL(library, cuDevicePrimaryCtxRetain, &context, 0);
    CALL(library, cuCtxSetCurrent, context);
    CALL(library, cuMemAlloc_v2, &address, 8);
    EXPECT_EQUAL(gpu_classify((void *)address).kind, MEMORY_DEVICE);
    EXPECT_EQUAL(gpu_classify(&local).kind, MEMORY_HOST);
    EXPECT(dlerror() == NULL);
    return 0;
}
