#include "intercept/cuda/allocation.h"

#include "common/smaller.h"
#include "intercept/cuda/context.h"

enum {
    BLOCK = 2 << 20 /* other processes map whole blocks, so nothing else may lie in these */
};

struct memory gpu_memory_of_thread(void)
{
    struct gpu_context *context = driver_is_loaded() ? context_of_thread() : NULL;
    return (struct memory){MEMORY_DEVICE, context ? context->device : -1, context, false};
}

struct gpu_mapping gpu_allocate(struct memory near, size_t size)
{
    struct context_guard guard;
    if (!context_enter(near.context, &guard)) {
        return (struct gpu_mapping){.refusal = "its CUDA context cannot be used"};
    }
    CUdeviceptr start;
    CUresult result = driver.cuMemAlloc(&start, round_up(size, BLOCK));
    struct gpu_mapping allocated = {0};
    if (result == CUDA_SUCCESS) {
        allocated = (struct gpu_mapping){.address = (char *)start, .memory = near};
    } else {
        allocated.refusal = driver_error_name(result);
    }
    context_leave(&guard);
    return allocated;
}
