#include "common/settings.h"
#include "intercept/cuda/cufile_library.h"
#include "intercept/cuda/idle.h"
#include "intercept/cuda/interpose.h"
#include "intercept/cuda/module.h"
#include "trace/recorder.h"

bool gpu_is_built_in(void)
{
    return true;
}

void gpu_start(bool staging)
{

    driver_watch_start();
    interpose_load_kernels(staging);
    struct gpu_context *current = staging && driver_is_loaded() ? context_of_thread() : NULL;
    struct context_guard guard;
    if (current && context_enter(current, &guard)) {
        /* An older driver cannot be asked, and a kernel seldom waits for an MPI that is new. */
        if (!kernel_is_ready(current) && !driver.cuCtxRecordEvent) {
            kernel_load_now(current);
        }
        context_leave(&guard);
    }
}

/* Nothing of the layer's is freed: that would wait for
 * the program's kernels, and the contexts may be gone. */
void gpu_finish(void)
{
    if (trace_is_on && driver_is_loaded() && context_newest() == NULL) {
        context_of_thread(); /* records the GPU of a program that gave MPI only host buffers */
    }
    interpose_load_kernels(false);
    cufile_finish();

    driver_watch_finish();
}

/* A stream that is being captured has nothing running, and a wait would spoil the capture. */
static bool await_unless_captured(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return (idle_has_captures() && (driver.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
                                    status != CU_STREAM_CAPTURE_STATUS_NONE)) ||
           DRIVER_CALL(cuStreamSynchronize, stream);
}

static bool await_streams(struct gpu_context *current)
{
    if (settings.sync == SYNC_DEFAULT_STREAM) {
        /* The program's default stream is either, depending on how it was compiled. */
        return await_unless_captured(CU_STREAM_LEGACY) &&
               await_unless_captured(CU_STREAM_PER_THREAD);
    }
    uint64_t mark = idle_mark();
    if (!driver_succeeded("cuCtxSynchronize", driver.cuCtxSynchronize())) {
        return false;
    }
    idle_note_wait(current, mark);
    return true;
}

bool gpu_await_program(struct memory memory)
{
    if (settings.sync <= SYNC_NONE || !memory_is_on_gpu(memory)) {
        return true;
    }
    struct context_guard guard;
    if (!context_enter(memory.context, &guard)) {
        return false;
    }
    bool finished = await_streams(guard.context);
    context_leave(&guard);
    return finished;
}

bool gpu_await_program_everywhere(void)
{
    bool finished = true;
    for (struct gpu_context *context = context_newest(); context != NULL; context = context->next) {
        struct memory memory = {MEMORY_DEVICE, .device = context->device, .context = context};
        finished &=
            context->handle == NULL || !context_is_alive(context) || gpu_await_program(memory);
    }
    return finished;
}
