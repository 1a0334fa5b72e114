/* Kinds of memory, and the contexts in which the layer works. */
#include "tests/support/unit/gpu_support.h"

static void expect_memory(const void *address, enum memory_kind kind, int device)
{
    struct memory memory = gpu_classify(address);
    EXPECT_EQUAL(memory.kind, kind);
    EXPECT_EQUAL(memory.device, device);
    EXPECT_EQUAL(memory.context != NULL, device >= 0);
}

static CUcontext current_context(void)
{
    CUcontext context;
    EXPECT_CUDA(cuCtxGetCurrent(&context));
    return context;
}

static bool primary_is_active(int device)
{
    unsigned flags;
    int active;
    EXPECT_CUDA(cuDevicePrimaryCtxGetState(device, &flags, &active));
    return active;
}

static char *new_pool_memory(size_t size)
{
    CUdeviceptr address;
    EXPECT_CUDA(cuMemAllocAsync(&address, size, NULL));
    EXPECT_CUDA(cuStreamSynchronize(NULL));
    return (char *)address;
}

static void a_dormant_driver_stays_so(void)
{
    int local;
    gpu_start(true);
    expect_memory(&local, MEMORY_HOST, -1);
    gpu_finish();
    EXPECT_EQUAL(sim_calls("cuInit") + sim_failed_calls(), 0);
    EXPECT_CUDA(cuInit(0));
    gpu_start(true);
    expect_memory(&local, MEMORY_HOST, -1);
    EXPECT_EQUAL(sim_contexts_made(0) + sim_failed_calls(), 0);
}

static void each_kind_is_told_apart(void)
{
    use_primary_context(1);
    CUdeviceptr managed;
    EXPECT_CUDA(cuMemAllocManaged(&managed, KIB, CU_MEM_ATTACH_GLOBAL));
    char *device = new_device_bytes(KIB);
    char *pooled = new_pool_memory(KIB);
    expect_memory(NULL, MEMORY_HOST, -1);
    expect_memory(new_pinned_zeros(4), MEMORY_PINNED, -1);
    EXPECT_CUDA(cuCtxSynchronize());
    EXPECT_CUDA(cuCtxSetCurrent(NULL));
    expect_memory(device + KIB - 1, MEMORY_DEVICE, 1);
    expect_memory(pooled, MEMORY_DEVICE, 1);
    expect_memory((char *)managed + 1, MEMORY_MANAGED, 1);
    expect_round_trip(bytes_at((char *)managed, KIB));
    expect_round_trip(scattered((char *)managed, 30));
    expect_round_trip(scattered(pooled, 30));
    expect_round_trip(bytes_at(device, KIB));
    EXPECT(current_context() == NULL);
    EXPECT_EQUAL(sim_contexts_made(0) + sim_failed_calls(), 0);
    EXPECT_CUDA(cuDevicePrimaryCtxRelease(1));
    EXPECT(!primary_is_active(1));
}

static void pool_memory_uses_the_threads_own_context(void)
{
    CUcontext own;
    EXPECT_CUDA(cuInit(0));
#if CUDA_VERSION >= 13000
    EXPECT_CUDA(cuCtxCreate(&own, NULL, 0, 0));
#else
    EXPECT_CUDA(cuCtxCreate(&own, 0, 0));
#endif
    struct slice slice = bytes_at(new_pool_memory(KIB), KIB);
    expect_round_trip(slice);
    EXPECT(!primary_is_active(0));
    EXPECT_CUDA(cuCtxSetCurrent(NULL));
    expect_round_trip(slice);
    EXPECT_EQUAL(sim_contexts_made(1) + sim_failed_calls(), 0);
}

static void one_batch_spans_two_devices(void)
{
    struct slice slices[2];
    CUcontext last = NULL;
    for (int device = 0; device < 2; device++) {
        last = use_primary_context(device);
        slices[device] = scattered(new_device_bytes(32 * KIB), 1000);
    }
    struct bounce *bounce = bounce_take(gpu_classify(slices[0].base), 32000);
    fill_with_noise(bounce->bytes, 16000);
    for (size_t down = 0; down < 2; down++) {
        struct batch batch = {0};
        for (size_t i = 0; i < 2; i++) {
            start_move(&batch, &slices[i], bounce, down * 16000 + i * 8000, !down);
        }
        EXPECT(batch_wait(&batch));
    }
    EXPECT(memcmp(bounce->bytes, bounce->bytes + 16000, 16000) == 0);
    EXPECT(current_context() == last);
    EXPECT_EQUAL(sim_calls("cuMemHostRegister"), 1);
}

/* Device 0 pins the pool, so its reset also affects the copies of device 1. */
static void resets_are_survived(void)
{
    use_primary_context(1);
    struct slice bystander = scattered(new_device_bytes(32 * KIB), 1000);
    for (int round = 0; round < 4; round++) {
        use_primary_context(0);
        char *device = new_device_bytes(32 * KIB);
        expect_round_trip(round % 2 ? bytes_at(device, 100) : scattered(device, 1000));
        EXPECT_EQUAL(sim_pinned_bytes(), copy_totals().pinned);
        EXPECT_CUDA(cuDevicePrimaryCtxReset(0));
        if (round == 2) {
            expect_round_trip(bystander);
        }
    }
    gpu_finish();
    EXPECT(!primary_is_active(0));
    EXPECT_EQUAL(sim_failed_calls(), 0);
}

static void sync_waits_as_far_as_it_is_asked(void)
{
    use_primary_context(0);
    struct memory memory = gpu_classify(new_device_bytes(KIB));
    CUstream apart = new_stream(CU_STREAM_NON_BLOCKING);
    uint32_t *words = new_pinned_zeros(2);
    volatile uint32_t *stop = start_spinning(apart);
    EXPECT_CUDA(cuStreamWriteValue32(apart, (CUdeviceptr)&words[0], 1, 0));
    EXPECT(gpu_await_program(memory));
    EXPECT_EQUAL(sim_calls("cuStreamSynchronize") + sim_calls("cuCtxSynchronize"), 0);
    settings.sync = SYNC_DEFAULT_STREAM;
    EXPECT_CUDA(cuStreamWriteValue32(CU_STREAM_PER_THREAD, (CUdeviceptr)&words[1], 1, 0));
    EXPECT(gpu_await_program(memory) && words[1] == 1 && words[0] == 0);
    settings.sync = SYNC_DEVICE;
    *stop = 1;
    EXPECT(gpu_await_program(memory) && words[0] == 1);
}

int main(void)
{
    RUN_ALONE(a_dormant_driver_stays_so);
    RUN_ALONE(each_kind_is_told_apart);
    RUN_ALONE(pool_memory_uses_the_threads_own_context);
    RUN_ALONE(one_batch_spans_two_devices);
    RUN_ALONE(resets_are_survived);
    RUN_ALONE(sync_waits_as_far_as_it_is_asked);
    return 0;
}
