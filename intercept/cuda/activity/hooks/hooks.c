#include "intercept/cuda/activity/hooks/hooks.h"

#include "common/version.h"

#include <dlfcn.h>
#include <stdlib.h>

const struct hooks *_Atomic connected_hooks;

/* The driver and NVTX each load the library that a variable names. Another tool's claim stands. */
static void offer_through(const char *variable)
{
    Dl_info self;
    if (dladdr(&connected_hooks, &self)) {
        setenv(variable, self.dli_fname, false);
    }
}

/* NVTX looks only once, perhaps before MPI starts. */
__attribute__((constructor)) static void offer_to_nvtx(void)
{
    offer_through(NVTX_TOOL_VARIABLE);
}

void mpiferry_hooks_connect(const struct hooks *hooks, bool awaits_driver)
{
    connected_hooks = hooks;
    if (awaits_driver) {
        offer_through("CUDA_INJECTION64_PATH");
    }
}

HOOKS_EXPORT int InitializeInjection(void);

int InitializeInjection(void)
{
    if (connected_hooks) {
        connected_hooks->driver_starts();
    }
    return 1;
}
