#include "intercept/cuda/activity/failures.h"

#include "common/array.h"
#include "intercept/cuda/driver.h"
#include "toolkit.h"
#include "trace/gpu_recorder.h"

#include <stdio.h>
#include <string.h>

/* A static runtime's cudaGetErrorName is out of reach, so the names come from its header. */
static const struct {
    int number;
    const char *name;
} runtime_errors[] = {RUNTIME_ERRORS};

/* These return no status, or an earlier call's, or only probe for a function. */
static const char *const never_failing[] = {
    "__cuda",           "cudaCreateChannelDesc", "cudaGetError",
    "cudaGetLastError", "cudaPeekAtLastError",   "cuGetProcAddress",
    "cuGetExportTable",
};

static bool can_fail(const char *function)
{
    for (size_t i = 0; i < COUNT_OF(never_failing); i++) {
        if (strncmp(function, never_failing[i], strlen(never_failing[i])) == 0) {
            return false;
        }
    }
    return true;
}

static const char *runtime_error_name(int number)
{
    for (size_t i = 0; i < COUNT_OF(runtime_errors); i++) {
        if (runtime_errors[i].number == number) {
            return runtime_errors[i].name;
        }
    }
    return NULL;
}

struct call_name name_of_call(const char *function)
{
    struct call_name name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(function, "_"), function);
    return name;
}

static void record(CUpti_CallbackDomain domain, const char *function, int status)
{
    const char *error = NULL;
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) {
        error = runtime_error_name(status);
    } else {
        driver_call_depth++;
        driver.cuGetErrorName(status, &error);
        driver_call_depth--;
    }
    char number[32];
    snprintf(number, sizeof number, "error %d", status);
    trace_cuda_failure(name_of_call(function).text, error ? error : number);
}

void failures_report(CUpti_CallbackDomain domain, const CUpti_CallbackData *call)
{
    static const char launch[] = "__cudaLaunchKernel"; /* what CUDA 13 makes of <<<...>>> */
    const char *function = call->functionName;
    if (strncmp(function, launch, sizeof launch - 1) == 0) {
        function += strlen("__");
    }
    if (!call->functionReturnValue || !can_fail(function)) {
        return;
    }
    int status = *(const int *)call->functionReturnValue;
    _Static_assert((int)cudaErrorNotReady == (int)CUDA_ERROR_NOT_READY, "one test serves both");
    if (status != 0 && status != CUDA_ERROR_NOT_READY) {
        record(domain, function, status);
    }
}
