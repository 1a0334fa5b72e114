#include "intercept/cuda/activity/cupti.h"

#include "common/array.h"
#include "common/files.h"
#include "common/log.h"
#include "common/settings.h"
#include "toolkit.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#define CONSEQUENCE "the trace has the layer's copies but not the program's GPU activity"

struct cupti cupti;

/* First the version that the layer was built for, which the driver is known to support. */
static const char *const library_names[] = {
    CUDA_VERSION >= 13000 ? "libcupti.so.13" : "libcupti.so.12",
    CUDA_VERSION >= 13000 ? "libcupti.so.12" : "libcupti.so.13",
};

static void *open_either(const char *folder, int flags)
{
    void *library = NULL;
    for (size_t i = 0; !library && i < COUNT_OF(library_names); i++) {
        char path[PATH_MAX];
        format_path(path, "%s%s%s", folder, *folder ? "/" : "", library_names[i]);
        library = dlopen(path, RTLD_LAZY | flags);
    }
    return library;
}

static void *open_in_toolkit(const char *toolkit)
{
    static const char *const subfolders[] = {"lib64", "extras/CUPTI/lib64", "lib"};
    void *library = NULL;
    for (size_t i = 0; toolkit && *toolkit && !library && i < COUNT_OF(subfolders); i++) {
        char folder[PATH_MAX];
        format_path(folder, "%s/%s", toolkit, subfolders[i]);
        library = open_either(folder, 0);
    }
    return library;
}

static void *open_library(void)
{
    if (settings.cupti) {
        return open_either(settings.cupti, 0);
    }
    /* A copy that the program has loaded comes first: two cannot share a process. */
    void *library = open_either("", RTLD_NOLOAD);
    library = library ? library : open_either("", 0);
    const char *toolkits[] = {getenv("CUDA_HOME"), TOOLKIT_FOLDER, "/usr/local/cuda"};
    for (size_t i = 0; !library && i < COUNT_OF(toolkits); i++) {
        library = open_in_toolkit(toolkits[i]);
    }
    return library;
}

bool cupti_load(void)
{
    void *library = open_library();
    const char *missing = NULL;
    if (library) {
#define RESOLVE(name)                                                                              \
    cupti.name = dlsym(library, #name);                                                            \
    missing = cupti.name ? missing : #name;
        CUPTI_FUNCTIONS(RESOLVE)
#undef RESOLVE
    }
    (void)dlerror(); /* the program must not find our misses there */
    if (!library) {
        LOG_WARNING_ONCE("cannot load libcupti.so.12 or libcupti.so.13%s%s, so " CONSEQUENCE
                         "; name its folder with --cupti",
                         settings.cupti ? " from " : "", settings.cupti ? settings.cupti : "");
    } else if (missing) {
        LOG_WARNING_ONCE("this CUPTI lacks %s, so " CONSEQUENCE, missing);
    }
    return library && !missing;
}

bool cupti_succeeded(const char *function, CUptiResult result)
{
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
        LOG_WARNING_ONCE("another profiler holds CUPTI, so " CONSEQUENCE);
    } else if (result != CUPTI_SUCCESS) {
        const char *name = NULL;
        cupti.cuptiGetResultString(result, &name);
        LOG_WARNING_ONCE("%s failed with %s, so " CONSEQUENCE, function,
                         name ? name : "an unknown error");
    }
    return result == CUPTI_SUCCESS;
}
