#include "intercept/cuda/cufile_library.h"

#include "common/log.h"
#include "common/map.h"
#include "common/settings.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum cufile_state {
    CUFILE_CLOSED,
    CUFILE_OPEN,
    CUFILE_UNUSABLE
};

static const char library_name[] = "libcufile.so.0";

struct cufile cufile;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards all below */
static enum cufile_state state;
static bool is_the_programs;
static bool was_loaded;
static int holders;
static struct map context_by_device;

/* Under `auto` it is no news that a node has no cuFile. */
static enum cufile_state do_without(const char *cause)
{
    if (settings.gpudirect == GPUDIRECT_ON) {
        log_warning("cuFile cannot be used, so file transfers are staged: %s", cause);
    }
    return CUFILE_UNUSABLE;
}

/* Each opening of cuFile leaves some behind. */
static bool descriptors_are_running_short(void)
{
    struct rlimit limit;
    int lowest_free = open("/", O_PATH | O_CLOEXEC);
    if (lowest_free >= 0) {
        close(lowest_free);
    }
    return lowest_free < 0 ||
           (getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)lowest_free > limit.rlim_cur / 2);
}

static bool every_gpu_is_in_use(void)
{
    int count = 0;
    int is_active = DRIVER_CALL(cuDeviceGetCount, &count);
    for (int device = 0; is_active && device < count; device++) {
        unsigned flags;
        if (!DRIVER_CALL(cuDevicePrimaryCtxGetState, device, &flags, &is_active)) {
            return false;
        }
    }
    return is_active;
}

/* The library is never unloaded: it has threads. */
static enum cufile_state load(void)
{
    /* Opening cuFile starts the primary context of every GPU that the process can see. */
    if (settings.gpudirect == GPUDIRECT_AUTO && !every_gpu_is_in_use()) {
        return CUFILE_UNUSABLE;
    }
    if (descriptors_are_running_short()) {
        return do_without("half of the process's file descriptors are in use");
    }
    void *library = dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD);
    is_the_programs = was_loaded ? is_the_programs : library != NULL;
    was_loaded = true;
    if (library == NULL) {
        setenv("CUFILE_LOGFILE_PATH", "/dev/null", 0); /* or it is ./cufile.log */
        library = dlopen(library_name, RTLD_LAZY);
    }
    bool is_whole = library != NULL;
#define RESOLVE(name) is_whole = is_whole && (cufile.name = dlsym(library, #name)) != NULL;
    CUFILE_FUNCTIONS(RESOLVE)
#undef RESOLVE
    if (!is_whole) {
        return do_without(dlerror());
    }
    int error = cufile.cuFileDriverOpen().error;
    (void)dlerror(); /* the program must not find cuFile's misses there */
    if (error != CUFILE_OK) {
        char cause[64];
        snprintf(cause, sizeof cause, "cuFileDriverOpen gave error %d", error);
        return do_without(cause);
    }
    return CUFILE_OPEN;
}

/* cuFile keeps buffers for each GPU, and would not notice that their context had been reset. */
static bool is_first_on_its_device(struct gpu_context *context)
{
    const struct gpu_context *first = map_get(&context_by_device, (uint64_t)context->device);
    return first ? first == context
                 : map_put(&context_by_device, (uint64_t)context->device, context);
}

/* cuFile may use the legacy stream, which spoils the capture of a blocking one in any mode. */
static bool legacy_stream_is_free(void)
{
    CUstreamCaptureStatus status;
    return driver.cuStreamIsCapturing(CU_STREAM_LEGACY, &status) == CUDA_SUCCESS;
}

/* cuFile sets contexts, and does not promise to put the old one back. */
static void restore_context(CUcontext wanted)
{
    CUcontext current;
    if (!DRIVER_CALL(cuCtxGetCurrent, &current) || current == wanted) {
        return;
    }
    if (current) {
        DRIVER_CALL(cuCtxPopCurrent, &current);
    }
    if (wanted) {
        DRIVER_CALL(cuCtxPushCurrent, wanted);
    }
}

bool cufile_enter(struct gpu_context *context, struct context_guard *guard)
{
    if (!context_enter(context, guard)) {
        return false;
    }
    pthread_mutex_lock(&lock);
    bool is_usable = state != CUFILE_UNUSABLE && legacy_stream_is_free() &&
                     is_first_on_its_device(guard->context);
    if (is_usable && state == CUFILE_CLOSED) {
        state = load();
        is_usable = state == CUFILE_OPEN;
        restore_context(guard->context->handle);
    }
    pthread_mutex_unlock(&lock);
    if (!is_usable) {
        context_leave(guard);
    }
    return is_usable;
}

void cufile_leave(struct context_guard *guard)
{
    restore_context(guard->context->handle);
    context_leave(guard);
}

void cufile_deregister(void *handle)
{
    pthread_mutex_lock(&lock);
    if (state == CUFILE_OPEN) {
        cufile.cuFileHandleDeregister(handle);
    }
    pthread_mutex_unlock(&lock);
}

static bool contexts_are_alive(void)
{
    const struct gpu_context *context;
    for (size_t cursor = 0; (context = map_next(&context_by_device, &cursor)) != NULL;) {
        if (!context_is_alive(context)) {
            return false;
        }
    }
    return true;
}

/* Closing destroys cuFile's streams, which crashes if a reset has done so already. */
static void close_unless_reset(void)
{
    if (state != CUFILE_OPEN || is_the_programs || !contexts_are_alive()) {
        return;
    }
    driver_call_depth++;
    CUcontext current = NULL;
    DRIVER_CALL(cuCtxGetCurrent, &current);
    /* It unpins memory, which would spoil a capture of the program's. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool is_relaxed = DRIVER_CALL(cuThreadExchangeStreamCaptureMode, &mode);
    cufile.cuFileDriverClose_v2();
    if (is_relaxed) {
        DRIVER_CALL(cuThreadExchangeStreamCaptureMode, &mode);
    }
    restore_context(current);
    driver_call_depth--;
    map_clear(&context_by_device);
    state = CUFILE_CLOSED;
}

void cufile_hold(void)
{
    pthread_mutex_lock(&lock);
    holders++;
    pthread_mutex_unlock(&lock);
}

void cufile_release(void)
{
    pthread_mutex_lock(&lock);
    if (--holders == 0) {
        close_unless_reset();
    }
    pthread_mutex_unlock(&lock);
}

/* Left open, cuFile closes itself after main has returned, when its CUDA calls can crash. */
void cufile_finish(void)
{
    pthread_mutex_lock(&lock);
    close_unless_reset();
    state = holders > 0 ? CUFILE_UNUSABLE : state; /* their handles have gone */
    pthread_mutex_unlock(&lock);
}
