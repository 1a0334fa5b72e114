#include "intercept/cuda/sharing.h"

#include "intercept/cuda/pinned.h"
#include "intercept/cuda/transfer.h"

#include <string.h>

enum {
    MOST_DEVICES = 64,
    MPS_ENABLED = 133, /* CU_DEVICE_ATTRIBUTE_MPS_ENABLED, which older headers lack */
    FIRST_DRIVER_TO_TELL_OF_MPS = 12030,
    SPARE_FACTOR = 8
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct gpu_identity ask_identity(int device)
{
    struct gpu_identity identity = {0};
    int version = 0;
    int is_under_mps = 0;
    CUuuid uuid;
    driver_call_depth++;
    if (driver.cuDeviceGetUuid(&uuid, device) == CUDA_SUCCESS) {
        memcpy(identity.uuid, &uuid, sizeof identity.uuid);
    }
    if (driver.cuDriverGetVersion(&version) == CUDA_SUCCESS &&
        version >= FIRST_DRIVER_TO_TELL_OF_MPS) {
        driver.cuDeviceGetAttribute(&is_under_mps, (CUdevice_attribute)MPS_ENABLED, device);
    }
    driver_call_depth--;
    identity.is_under_mps = is_under_mps;
    return identity;
}

struct gpu_identity gpu_identity_of(struct memory memory)
{
    static struct gpu_identity identities[MOST_DEVICES];
    static atomic_bool are_known[MOST_DEVICES];
    if (memory.device < 0 || memory.device >= MOST_DEVICES) {
        return (struct gpu_identity){0};
    }
    if (!are_known[memory.device]) {
        pthread_mutex_lock(&lock);
        if (!are_known[memory.device]) {
            identities[memory.device] = ask_identity(memory.device);
            are_known[memory.device] = true;
        }
        pthread_mutex_unlock(&lock);
    }
    return identities[memory.device];
}

struct gpu_allocation gpu_allocation_at(const void *address)
{
    struct gpu_allocation allocation = {0};
    unsigned is_capable = 0;
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                   CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    void *values[] = {&allocation.start, &allocation.size, &allocation.id, &is_capable};
    driver_call_depth++;
    CUresult result =
        driver.cuPointerGetAttributes(COUNT_OF(names), names, values, (CUdeviceptr)address);
    driver_call_depth--;
    return result == CUDA_SUCCESS && is_capable
               ? allocation
               : (struct gpu_allocation){.is_unknown = result != CUDA_SUCCESS};
}

char *gpu_allocate_spare(struct memory near, size_t size)
{
    struct context_visit visit;
    if (!context_enter(near.context, &visit)) {
        return NULL;
    }
    size_t available = 0;
    size_t total = 0;
    CUdeviceptr memory = 0;
    bool is_made = driver.cuMemGetInfo(&available, &total) == CUDA_SUCCESS &&
                   available / SPARE_FACTOR >= size &&
                   driver.cuMemAlloc(&memory, size) == CUDA_SUCCESS;
    context_leave(&visit);
    return is_made ? (char *)memory : NULL;
}

bool gpu_pin(struct gpu_pinning *pinning, struct memory near)
{
    /* A record without a handle outlives a reset, and so proves nothing. */
    if (near.context && near.context->handle && pinning->owner == near.context) {
        return true;
    }
    if (gpu_classify(pinning->start).kind == MEMORY_PINNED) {
        return true;
    }
    struct context_visit visit;
    if (pinning->is_refused || !near.context || !context_enter(near.context, &visit)) {
        return false;
    }
    pthread_mutex_lock(&lock);
    if (gpu_classify(pinning->start).kind != MEMORY_PINNED) {
        pinning->is_refused = !pinned_register(pinning->start, pinning->size);
        pinning->owner = pinning->is_refused ? NULL : visit.context;
    }
    pthread_mutex_unlock(&lock);
    context_leave(&visit);
    return !pinning->is_refused;
}

bool gpu_signal(struct gpu_batch *batch, struct memory memory, _Atomic uint32_t *word,
                uint32_t value)
{
    struct context_visit visit;
    struct gpu_lane *lane = lane_enter(batch, memory, &visit);
    if (!lane) {
        return false;
    }
    /* After a kernel the word would be set even if that had been cancelled. */
    const struct lane_stream *stream = &lane->streams[ENGINE_COPY];
    bool is_queued =
        !batch->failed && !lane->streams[ENGINE_COMPUTE].busy &&
        visit.context->kernels_reach_pinned && stream->busy &&
        driver.cuStreamWriteValue32(stream->handle, (CUdeviceptr)word, value, 0) == CUDA_SUCCESS;
    context_leave(&visit);
    return is_queued;
}
