#include "common/array.h"
#include "common/log.h"
#include "common/settings.h"
#include "intercept/cuda/context.h"
#include "intercept/cuda/host_ranges.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

static const struct memory host_memory = {.kind = MEMORY_HOST, .device = -1};

/* Whether the answer means that CUDA is not running, so that there is no GPU memory. The driver has
 * no other way to say so. */
static bool is_dormant(CUresult result)
{
    return result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
           result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY;
}

/* The MPI would crash on memory that the CPU cannot read. That becomes device memory of no known
 * context, so that each copy of it fails. */
__attribute__((cold)) static struct memory guess_without_driver(const void *address, CUresult cause)
{
    LOG_WARNING_ONCE("cuPointerGetAttributes failed with %s: taking buffers for host memory if "
                     "the CPU can read them",
                     driver_error_name(cause));
    int saved_errno = errno;
    char byte;
    struct iovec to = {&byte, 1};
    struct iovec from = {(void *)address, 1};
    bool faults = process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
    errno = saved_errno;
    return faults ? (struct memory){.kind = MEMORY_DEVICE, .device = -1} : host_memory;
}

static struct memory ask_driver(const void *address)
{
    unsigned type = 0;
    unsigned managed = 0;
    int device = -1;
    CUcontext handle = NULL;
    CUpointer_attribute names[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_CONTEXT};
    void *values[] = {&type, &managed, &device, &handle};
    /* Unlike the singular form, this one succeeds for memory that CUDA does not know. */
    CUresult result =
        driver.cuPointerGetAttributes(COUNT_OF(names), names, values, (CUdeviceptr)address);
    if (result != CUDA_SUCCESS) {
        return is_dormant(result) ? host_memory : guess_without_driver(address, result);
    }
    if (managed || type == CU_MEMORYTYPE_DEVICE) {
        return (struct memory){managed ? MEMORY_MANAGED : MEMORY_DEVICE, device,
                               context_record(handle, device), false};
    }
    return type == CU_MEMORYTYPE_HOST ? (struct memory){MEMORY_PINNED, -1, NULL, false}
                                      : host_memory;
}

bool gpu_may_have_memory(void)
{
    return driver_is_loaded();
}

static void (*_Atomic before_classifying)(void);

void gpu_before_classifying(void (*function)(void))
{
    before_classifying = function;
}

struct memory gpu_classify(const void *address)
{
    if (!address || !driver_is_loaded()) {
        return host_memory;
    }
    /* Only the trace cares whether host memory is pinned. */
    if (settings.record == RECORD_OFF && is_in_host_range(address)) {
        return host_memory;
    }
    if (before_classifying) {
        before_classifying();
    }
    driver_call_depth++;
    struct memory memory = ask_driver(address);
    driver_call_depth--;
    return memory;
}

uint64_t gpu_room_at(const void *address)
{
    CUdeviceptr start = 0;
    size_t size = 0;
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    driver_call_depth++;
    CUresult result = driver.cuPointerGetAttributes(
        COUNT_OF(names), names, (void *[]){&start, &size}, (CUdeviceptr)address);
    driver_call_depth--;
    uint64_t offset = (CUdeviceptr)address - start;
    return result == CUDA_SUCCESS && offset < size ? size - offset : UINT64_MAX;
}
