/* The simulated driver's streams, contexts and failures. */
#include "tests/sim/expect_cuda.h"

#include <pthread.h>

static void work_runs_late_and_unprompted(void)
{
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    uint32_t *words = new_pinned_zeros(3);
    CUdeviceptr address = new_device_memory(4);
    EXPECT_CUDA(cuStreamWaitValue32(stream, (CUdeviceptr)&words[0], 1, CU_STREAM_WAIT_VALUE_EQ));
    EXPECT_CUDA(cuMemsetD32Async(address, 7, 1, stream));
    EXPECT_CUDA(cuMemcpyDtoHAsync(&words[1], address, 4, stream));
    EXPECT_CUDA(cuStreamWriteValue32(stream, (CUdeviceptr)&words[2], 1, 0));
    EXPECT_ERROR(cuStreamQuery(stream), NOT_READY);
    EXPECT_ERROR(cuStreamQuery(stream), NOT_READY);
    EXPECT_EQUAL(words[1], 0);
    words[0] = 1;
    await_word(&words[2]);
    EXPECT_EQUAL(words[1], 7);
    EXPECT_CUDA(cuStreamSynchronize(stream));
    EXPECT_CUDA(cuStreamQuery(stream));
}

static void set_word(void *word)
{
    *(volatile uint32_t *)word = 1;
}

static void only_blocking_streams_wait_for_the_legacy_one(void)
{
    CUstream blocking = new_stream(CU_STREAM_DEFAULT);
    CUstream free_running = new_stream(CU_STREAM_NON_BLOCKING);
    uint32_t *words = new_pinned_zeros(2);
    CUevent events[2];
    EXPECT_CUDA(cuEventCreate(&events[0], 0));
    EXPECT_CUDA(cuEventCreate(&events[1], 0));
    EXPECT_CUDA(cuEventRecord(events[0], NULL));
    volatile uint32_t *release = start_spinning(NULL);
    EXPECT_CUDA(cuEventRecord(events[1], NULL));
    EXPECT_CUDA(cuLaunchHostFunc(blocking, set_word, &words[0]));
    EXPECT_CUDA(cuLaunchHostFunc(free_running, set_word, &words[1]));
    await_word(&words[1]);
    usleep(2000);
    EXPECT_EQUAL(words[0], 0);
    float milliseconds;
    EXPECT_ERROR(cuEventElapsedTime(&milliseconds, events[0], events[1]), NOT_READY);
    EXPECT_CUDA(cuStreamWaitEvent(free_running, events[1], 0));
    EXPECT_ERROR(cuStreamQuery(free_running), NOT_READY);
    *release = 1;
    EXPECT_CUDA(cuStreamSynchronize(NULL));
    EXPECT_EQUAL(words[0], 1);
    EXPECT_CUDA(cuEventElapsedTime(&milliseconds, events[0], events[1]));
    EXPECT(milliseconds >= 2);
}

static void *release_soon(void *word)
{
    usleep(5000);
    set_word(word);
    return NULL;
}

static void load_a_module(void)
{
    load_probe("probe_add_index");
}

static void free_device_memory(void)
{
    EXPECT_CUDA(cuMemFree(new_device_memory(8)));
}

static void free_pinned_memory(void)
{
    EXPECT_CUDA(cuMemFreeHost(new_pinned_zeros(1)));
}

static void expect_a_wait_for_kernels(void (*action)(void))
{
    volatile uint32_t *release = start_spinning(new_stream(CU_STREAM_NON_BLOCKING));
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, release_soon, (void *)release) == 0);
    action();
    EXPECT_EQUAL(*release, 1);
    pthread_join(thread, NULL);
}

static void *expect_no_context(void *unused)
{
    EXPECT_ERROR(cuMemAlloc(&(CUdeviceptr){0}, 8), INVALID_CONTEXT);
    return unused;
}

static void handles_belong_to_one_life_of_one_context(void)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, expect_no_context, NULL) == 0);
    pthread_join(thread, NULL);

    CUstream stream = new_stream(0);
    CUdeviceptr address = new_device_memory(8);
    EXPECT_EQUAL(sim_contexts_made(1), 0);
    use_primary_context(1);
    EXPECT_ERROR(cuMemsetD8Async(address, 0, 8, stream), INVALID_HANDLE);

    CUcontext context = use_primary_context(0);
    unsigned long long ids[2];
    EXPECT_CUDA(cuCtxGetId(context, &ids[0]));
    EXPECT_CUDA(cuDevicePrimaryCtxReset(0));
    EXPECT_ERROR(cuCtxSynchronize(), CONTEXT_IS_DESTROYED);
    EXPECT(use_primary_context(0) == context);
    EXPECT_CUDA(cuCtxGetId(context, &ids[1]));
    EXPECT(ids[0] != ids[1]);
    EXPECT_EQUAL(sim_contexts_made(0), 2);
    EXPECT_EQUAL(sim_pinned_bytes(), 0);
    EXPECT_ERROR(cuStreamQuery(stream), CONTEXT_IS_DESTROYED);
    EXPECT_ERROR(cuMemFree(address), INVALID_VALUE);
}

static void waits_and_unsafe_calls_spoil_a_capture(void)
{
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUgraph graph;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    EXPECT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_CUDA(cuThreadExchangeStreamCaptureMode(&mode));
    new_device_memory(8);
    EXPECT_CUDA(cuThreadExchangeStreamCaptureMode(&mode));
    EXPECT_CUDA(cuStreamEndCapture(stream, &graph));
    EXPECT_CUDA(cuGraphDestroy(graph));

    EXPECT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_ERROR(cuMemAlloc(&(CUdeviceptr){0}, 8), STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_ERROR(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

    EXPECT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    EXPECT_ERROR(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_ERROR(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
}

static void calls_fail_on_demand_and_are_counted(void)
{
    uint64_t calls = sim_calls("cuMemAlloc");
    uint64_t failed = sim_failed_calls();
    sim_fail("cuMemAlloc:2,cuCtxSynchronize:1+");
    new_device_memory(8);
    EXPECT_ERROR(cuMemAlloc(&(CUdeviceptr){0}, 8), OUT_OF_MEMORY);
    new_device_memory(8);
    EXPECT_ERROR(cuCtxSynchronize(), UNKNOWN);
    EXPECT_ERROR(cuCtxSynchronize(), UNKNOWN);
    sim_fail("");
    EXPECT_CUDA(cuCtxSynchronize());
    EXPECT_EQUAL(sim_calls("cuMemAlloc") - calls, 3);
    EXPECT_EQUAL(sim_failed_calls() - failed, 3);
}

static void *address_of(const char *name, int version)
{
    void *function;
    EXPECT_CUDA(cuGetProcAddress(name, &function, version, 0, NULL));
    return function;
}

static void functions_are_found_by_name_and_version(void)
{
    EXPECT(address_of("cuMemAlloc", 12000) == (void *)cuMemAlloc_v2);
    EXPECT(address_of("cuCtxSynchronize", 12000) == (void *)cuCtxSynchronize);
    EXPECT(address_of("cuCtxSynchronize", 13000) != (void *)cuCtxSynchronize);
    EXPECT(address_of("cuMemAlloc_v2", 12000) == NULL);
}

int main(void)
{
    EXPECT_ERROR(cuCtxGetCurrent(&(CUcontext){0}), NOT_INITIALIZED);
    use_primary_context(0);
    work_runs_late_and_unprompted();
    only_blocking_streams_wait_for_the_legacy_one();
    expect_a_wait_for_kernels(load_a_module);
    expect_a_wait_for_kernels(free_device_memory);
    expect_a_wait_for_kernels(free_pinned_memory);
    handles_belong_to_one_life_of_one_context();
    waits_and_unsafe_calls_spoil_a_capture();
    calls_fail_on_demand_and_are_counted();
    functions_are_found_by_name_and_version();
    return 0;
}
