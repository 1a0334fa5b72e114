#include "intercept/cuda/driver.h"

#include "common/log.h"
#include "intercept/cuda/gpu.h"
#include "intercept/cuda/interpose.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum driver_state {
    DRIVER_UNSEEN,
    DRIVER_LOADED,
    DRIVER_UNUSABLE
};

struct driver driver;
THREAD_LOCAL int driver_call_depth;

static _Atomic enum driver_state state;
static _Atomic unsigned long long loads_searched;
static pthread_mutex_t publishing = PTHREAD_MUTEX_INITIALIZER;

/* The object that was loaded last when the job began, held open so that it cannot go away. While
 * nothing follows it, no driver has come, and one load says so. */
static void *last_handle;
static void *const cannot_tell = &last_handle;
_Atomic(void *const *) gpu_driver_sign = &cannot_tell;

struct search {
    unsigned long long loads;
    char path[PATH_MAX];
};

static int match_driver(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct search *search = argument;
    search->loads = object->dlpi_adds;
    if (search->loads == atomic_load_explicit(&loads_searched, memory_order_relaxed)) {
        return -1;
    }
    static const char stem[] = "libcuda.so";
    const char *slash = strrchr(object->dlpi_name, '/');
    if (strncmp(slash ? slash + 1 : object->dlpi_name, stem, sizeof stem - 1) != 0) {
        return 0;
    }
    snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    return 1;
}

/* Returns the name of a function that is missing, or null. */
static const char *resolve(void *library, struct driver *table)
{
    const char *missing = NULL;
#define RESOLVE(name, suffix)                                                                      \
    table->name = interpose_for_layer(dlsym(library, #name suffix));                               \
    missing = table->name ? missing : #name;
    DRIVER_FUNCTIONS(RESOLVE)
#undef RESOLVE
    /* Since CUDA 12.8. The first version also looks for errors of pending work, which takes 3 µs,
     * and over 10 while other clients of MPS are busy. */
    __typeof__(table->cuEventElapsedTime) quicker = dlsym(library, "cuEventElapsedTime_v2");
    table->cuEventElapsedTime = quicker ? quicker : table->cuEventElapsedTime;
    table->cuCtxRecordEvent = dlsym(library, "cuCtxRecordEvent");
    table->functions.name = dlsym(library, "cuFuncGetName");
    table->functions.parameter = dlsym(library, "cuFuncGetParamInfo");
    table->kernels.name = dlsym(library, "cuKernelGetName");
    table->kernels.parameter = dlsym(library, "cuKernelGetParamInfo");
    (void)dlerror(); /* the program must not find our misses there */
    return missing;
}

static void disown_in_child(void)
{
    atomic_store(&state, DRIVER_UNUSABLE);
}

/* The handle is never closed, so the table stays valid if the program closes its own. */
static void adopt(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) {
        return;
    }
    struct driver table;
    const char *missing = resolve(library, &table);
    pthread_mutex_lock(&publishing);
    if (atomic_load(&state) == DRIVER_UNSEEN) {
        driver = table;
        if (missing) {
            log_warning("%s lacks %s, so GPU buffers are not recognised: install a driver for "
                        "CUDA 12 or later",
                        path, missing);
        }
        pthread_atfork(NULL, NULL, disown_in_child);
        atomic_store(&state, missing ? DRIVER_UNUSABLE : DRIVER_LOADED);
    }
    pthread_mutex_unlock(&publishing);
}

static bool look_for_driver(void)
{
    struct search search;
    int found = dl_iterate_phdr(match_driver, &search);
    if (found < 0) {
        return false;
    }
    if (!found) {
        atomic_store_explicit(&loads_searched, search.loads, memory_order_relaxed);
        return false;
    }
    int saved_errno = errno;
    adopt(search.path);
    errno = saved_errno;
    return atomic_load(&state) == DRIVER_LOADED;
}

bool driver_is_loaded(void)
{
    enum driver_state now = atomic_load_explicit(&state, memory_order_acquire);
    if (now != DRIVER_UNSEEN) {
        return now == DRIVER_LOADED;
    }
    return !gpu_is_surely_absent() && look_for_driver();
}

static int note_path(struct dl_phdr_info *object, size_t size, void *path)
{
    (void)size;
    snprintf(path, PATH_MAX, "%s", object->dlpi_name);
    return 0;
}

void driver_watch_start(void)
{
    char path[PATH_MAX] = "";
    dl_iterate_phdr(note_path, path);
    if (last_handle || driver_is_loaded()) {
        return;
    }
    struct link_map *last;
    last_handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (last_handle && dlinfo(last_handle, RTLD_DI_LINKMAP, &last) == 0 && !driver_is_loaded()) {
        gpu_driver_sign = (void *const *)&last->l_next;
    }
    (void)dlerror();
}

void driver_watch_finish(void)
{
    gpu_driver_sign = &cannot_tell;
    if (last_handle) {
        dlclose(last_handle);
        last_handle = NULL;
    }
}

const char *driver_error_name(CUresult result)
{
    const char *name = NULL;
    driver.cuGetErrorName(result, &name);
    return name ? name : "an unknown error";
}

void driver_log_failure(const char *function, CUresult result)
{
    log_error("%s failed with %s", function, driver_error_name(result));
}
