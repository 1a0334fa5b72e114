#include "cli/probe/gpu.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>

#define EACH_FUNCTION(X)                                                                           \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxSetCurrent)                                                                             \
    X(cuStreamSynchronize)                                                                         \
    X(cuMemcpy)                                                                                    \
    X(cuMemAlloc)                                                                                  \
    X(cuMemAllocManaged)                                                                           \
    X(cuMemAllocAsync)                                                                             \
    X(cuMemGetAllocationGranularity)                                                               \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemCreate)                                                                                 \
    X(cuMemMap)                                                                                    \
    X(cuMemSetAccess)

/* Expands its argument first, since cuda.h adds versions to names. */
#define QUOTE(name) #name

enum {
    VMM_HEAD = 4096
};

static struct {
#define DECLARE(name) __typeof__(name) *(name);
    EACH_FUNCTION(DECLARE)
} driver;

static CUdevice device;

static const char *error_name(CUresult result)
{
    const char *name = NULL;
    driver.cuGetErrorName(result, &name);
    return name != NULL ? name : "an unknown error";
}

/* Returns the name of a function that is missing, or null. */
static const char *resolve(void *library)
{
    const char *missing = NULL;
#define RESOLVE(name)                                                                              \
    driver.name = dlsym(library, QUOTE(name));                                                     \
    missing = driver.name != NULL ? missing : #name;
    EACH_FUNCTION(RESOLVE)
    return missing;
}

static CUresult make_context(int place_on_node, struct probe_gpu *gpu)
{
    int count = 0;
    CUcontext context;
    CUresult result = driver.cuInit(0);
    result = result ? result : driver.cuDeviceGetCount(&count);
    if (result != CUDA_SUCCESS || count == 0) {
        return result ? result : CUDA_ERROR_NO_DEVICE;
    }
    result = driver.cuDeviceGet(&device, place_on_node % count);
    result = result ? result : driver.cuDeviceGetName(gpu->name, sizeof gpu->name, device);
    result = result ? result : driver.cuDevicePrimaryCtxRetain(&context, device);
    return result ? result : driver.cuCtxSetCurrent(context);
}

struct probe_gpu probe_gpu_open(int place_on_node)
{
    struct probe_gpu gpu = {0};
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (library == NULL) {
        snprintf(gpu.obstacle, sizeof gpu.obstacle, "there is no CUDA driver (libcuda.so.1)");
        return gpu;
    }
    const char *missing = resolve(library);
    if (missing != NULL) {
        snprintf(gpu.obstacle, sizeof gpu.obstacle, "the CUDA driver is too old: it lacks %s",
                 missing);
        return gpu;
    }
    driver.cuDriverGetVersion(&gpu.cuda_version);
    CUresult result = make_context(place_on_node, &gpu);
    if (result != CUDA_SUCCESS) {
        snprintf(gpu.obstacle, sizeof gpu.obstacle, "the CUDA driver says %s", error_name(result));
    }
    return gpu;
}

/* All but the smallest buffers then lie across two mappings, as they do in a growing heap. */
static CUresult map_two_pieces(CUdeviceptr *address, size_t size)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
    size_t grain;
    CUresult result =
        driver.cuMemGetAllocationGranularity(&grain, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    size_t sizes[2] = {grain, (size / grain + 1) * grain};
    CUdeviceptr base = 0;
    result = driver.cuMemAddressReserve(&base, sizes[0] + sizes[1], 0, 0, 0);
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        result = result ? result : driver.cuMemCreate(&handle, sizes[i], &properties, 0);
        result = result ? result : driver.cuMemMap(base + i * grain, sizes[i], 0, handle, 0);
    }
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    *address = base + grain - VMM_HEAD;
    return result ? result : driver.cuMemSetAccess(base, sizes[0] + sizes[1], &access, 1);
}

void *probe_gpu_allocate(enum probed_memory memory, size_t size)
{
    CUdeviceptr address = 0;
    CUresult result;
    if (driver.cuMemAlloc == NULL) {
        return NULL;
    }
    switch (memory) {
    case PROBED_MANAGED:
        result = driver.cuMemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL);
        break;
    case PROBED_POOL:
        result = driver.cuMemAllocAsync(&address, size, NULL);
        result = result ? result : driver.cuStreamSynchronize(NULL);
        break;
    case PROBED_VMM:
        result = map_two_pieces(&address, size);
        break;
    default:
        result = driver.cuMemAlloc(&address, size);
    }
    return result == CUDA_SUCCESS ? (void *)address : NULL;
}

const char *probe_gpu_copy(void *to, const void *from, size_t size)
{
    CUresult result = driver.cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, size);
    /* An upload from pageable memory may return before the data has arrived. */
    result = result ? result : driver.cuStreamSynchronize(NULL);
    return result == CUDA_SUCCESS ? NULL : error_name(result);
}
