#include "common/settings.h"
#include "intercept/cuda/activity/activity.h"
#include "intercept/cuda/cufile_library.h"
#include "intercept/cuda/transfer.h"

bool gpu_is_built_in(void)
{
    return true;
}

void gpu_start(bool staging)
{
    activity_start();
    timer_renew_streams();
    driver_watch_start();
    /* No kernel can be waiting for an MPI that has only now started. */
    struct gpu_context *current = staging && driver_is_loaded() ? context_of_thread() : NULL;
    struct context_visit visit;
    if (current && context_enter(current, &visit)) {
        kernel_load_now(current);
        context_leave(&visit);
    }
}

/* Timings were reported as each batch ended. Nothing of the layer's is freed: that would wait for
 * the program's kernels, and the contexts may be gone. */
void gpu_finish(void)
{
    cufile_finish();
    activity_finish();
    driver_watch_finish();
}

static bool await_streams(struct gpu_context *current)
{
    if (settings.sync == SYNC_DEFAULT_STREAM) {
        /* The program's default stream is either, depending on how it was compiled. */
        return DRIVER_CALL(cuStreamSynchronize, CU_STREAM_LEGACY) &&
               DRIVER_CALL(cuStreamSynchronize, CU_STREAM_PER_THREAD);
    }
    if (!driver_succeeded("cuCtxSynchronize", driver.cuCtxSynchronize())) {
        return false;
    }
    if (!driver.cuCtxRecordEvent) {
        kernel_load_now(current); /* such a driver has no other way to show an idle context */
    }
    return true;
}

bool gpu_await_program(struct memory memory)
{
    if (settings.sync <= SYNC_NONE || !memory_is_on_gpu(memory)) {
        return true;
    }
    struct context_visit visit;
    if (!context_enter(memory.context, &visit)) {
        return false;
    }
    bool finished = await_streams(visit.context);
    context_leave(&visit);
    return finished;
}

bool gpu_program_is_busy(struct memory memory)
{
    return memory.context && activity_program_is_busy(memory.context);
}
