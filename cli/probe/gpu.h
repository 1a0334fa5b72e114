/* The probe's GPU, through a driver that is looked for at run time. */
#ifndef CLI_PROBE_GPU_H
#define CLI_PROBE_GPU_H

#include "common/diagnosis.h"

#include <stddef.h>

struct probe_gpu {
    char obstacle[256]; /* empty if there is a GPU */
    char name[128];
    int cuda_version; /* 0 if there is no driver */
};

/* Makes a context current. The ranks of a node take its GPUs in turn. */
struct probe_gpu probe_gpu_open(int place_on_node);

/* Device, managed, pool or VMM memory that is never freed. Null if the driver refuses. */
void *probe_gpu_allocate(enum probed_memory memory, size_t size);

/* Done when it returns. Null, or the name of the driver's error. */
const char *probe_gpu_copy(void *to, const void *from, size_t size);

#endif
