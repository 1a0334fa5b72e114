#include "intercept/cuda/idle.h"

#include <time.h>

/* The timeout is counted in polls, so that a busy CPU does not use it up. */
enum {
    POLL_PAUSE_NS = 50 * 1000,
    POLLS = 20
};

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic uint64_t submissions;
static atomic_int captures;

void idle_begin_submission(void)
{
    pthread_rwlock_rdlock(&gate);
}

void idle_end_submission(void)
{
    submissions++;
    pthread_rwlock_unlock(&gate);
}

void idle_count_captures(int change)
{
    captures += change;
}

bool idle_has_captures(void)
{
    return captures > 0;
}

uint64_t idle_mark(void)
{
    return submissions;
}

void idle_note_wait(struct gpu_context *context, uint64_t mark)
{
    context->idle_mark = mark;
}

bool idle_lock(void)
{
    return pthread_rwlock_trywrlock(&gate) == 0;
}

void idle_unlock(void)
{
    pthread_rwlock_unlock(&gate);
}

bool idle_is_reached(struct gpu_context *current)
{
    if (!driver.cuCtxRecordEvent) {
        return current->idle_mark == submissions;
    }
    /* Recording a context's work would spoil any capture in it. */
    CUevent *event = &current->idle_event;
    if (captures > 0 ||
        (!*event && driver.cuEventCreate(event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) ||
        driver.cuCtxRecordEvent(current->handle, *event) != CUDA_SUCCESS) {
        return false;
    }
    CUresult result;
    for (int i = 0; (result = driver.cuEventQuery(*event)) == CUDA_ERROR_NOT_READY && i < POLLS;
         i++) {
        nanosleep(&(struct timespec){.tv_nsec = POLL_PAUSE_NS}, NULL);
    }
    return result == CUDA_SUCCESS;
}
