#include "intercept/cuda/release.h"

#include "common/thread.h"
#include "intercept/cuda/allocation.h"
#include "intercept/cuda/idle.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    FIRST_PAUSE_US = 1000,
    LONGEST_PAUSE_US = 64 * 1000
};

struct release {
    struct gpu_mapping mapping;
    bool is_allocation;
    const atomic_int *mappings; /* by other processes; may be null */
    struct callback *callback;
    struct release *next;
};

atomic_bool release_has_begun;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all below */
static _Atomic(struct release *) pending;
static bool has_thread;
static bool is_exiting;

/* `*busy` is the context that was last found so, and is not asked again. */
static bool release_if_idle(const struct release *release, const struct gpu_context **busy)
{
    const struct gpu_mapping *mapping = &release->mapping;
    if (mapping->memory.context == *busy || (release->mappings != NULL && *release->mappings > 0)) {
        return false;
    }
    struct context_guard guard;
    if (!gpu_is_mapped(mapping) || !context_enter(mapping->memory.context, &guard)) {
        return true;
    }
    bool is_idle = idle_is_reached(guard.context);
    if (!is_idle) {
        *busy = mapping->memory.context;
    } else if (release->is_allocation) {
        DRIVER_CALL(cuMemFree, (CUdeviceptr)mapping->address);
    } else {
        DRIVER_CALL(cuIpcCloseMemHandle, (CUdeviceptr)mapping->address - mapping->offset);
    }
    context_leave(&guard);
    return is_idle;
}

static void try_under_lock(void)
{
    if (pending == NULL || is_exiting || !idle_lock()) {
        return;
    }
    const struct gpu_context *busy = NULL;
    struct release *left = NULL;
    for (struct release *release = pending, *next; release != NULL; release = next) {
        next = release->next;
        if (!release_if_idle(release, &busy)) {
            release->next = left;
            left = release;
            continue;
        }
        if (release->callback != NULL) {
            release->callback->run(release->callback);
        }
        free(release);
    }
    pending = left;
    idle_unlock();
}

void release_try(void)
{
    if (pending != NULL) {
        pthread_mutex_lock(&lock);
        try_under_lock();
        pthread_mutex_unlock(&lock);
    }
}

void release_await_own(void)
{
    for (int i = 0; release_try(), pending != NULL && i < RELEASE_TIMEOUT_MS / 2; i++) {
        usleep(FIRST_PAUSE_US);
    }
}

static void *keep_trying(void *unused)
{
    bool goes_on = true;
    for (unsigned pause = FIRST_PAUSE_US; goes_on; pause *= pause < LONGEST_PAUSE_US ? 2 : 1) {
        usleep(pause);
        pthread_mutex_lock(&lock);
        try_under_lock();
        goes_on = has_thread = pending != NULL && !is_exiting;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

/* The driver is about to shut down. A forked child has none, and may have inherited the lock. */
static void stop_at_exit(void)
{
    if (driver_is_loaded()) {
        pthread_mutex_lock(&lock);
        is_exiting = true;
        pthread_mutex_unlock(&lock);
    }
}

static void start_thread(void)
{
    static bool has_started_one;
    pthread_t thread;
    has_thread = thread_start(&thread, keep_trying, NULL) == 0;
    if (has_thread) {
        pthread_detach(thread);
    }
    if (!has_started_one) {
        has_started_one = atexit(stop_at_exit) == 0;
    }
}

/* With no memory to note it in, it stays until its context ends. */
static void release_later(struct gpu_mapping *mapping, struct release wanted)
{
    wanted.mapping = *mapping;
    *mapping = (struct gpu_mapping){0}; /* now, since the callback may free it */
    struct release *release = wanted.mapping.address != NULL ? malloc(sizeof *release) : NULL;
    if (release != NULL) {
        pthread_mutex_lock(&lock);
        release_has_begun = true;
        *release = wanted;
        release->next = pending;
        pending = release;
        try_under_lock();
        if (pending != NULL && !has_thread) {
            start_thread();
        }
        pthread_mutex_unlock(&lock);
    } else if (wanted.callback != NULL) {
        wanted.callback->run(wanted.callback);
    }
}

void gpu_unmap_then(struct gpu_mapping *mapping, struct callback *callback)
{
    release_later(mapping, (struct release){.callback = callback});
}

void gpu_free_then(struct gpu_mapping *allocated, const atomic_int *mappings,
                   struct callback *callback)
{
    release_later(
        allocated,
        (struct release){.is_allocation = true, .mappings = mappings, .callback = callback});
}
