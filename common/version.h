#ifndef COMMON_VERSION_H
#define COMMON_VERSION_H

#define MPIFERRY_VERSION "0.1.0"

/* Beside the layer; see intercept/cuda/activity/hooks. */
#define HOOKS_LIBRARY "libmpiferry-cuda-hooks.so"
#define NVTX_TOOL_VARIABLE "NVTX_INJECTION64_PATH"

#endif
