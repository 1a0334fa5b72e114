/* In a build without CUDA. */
#include "cli/probe/gpu.h"

struct probe_gpu probe_gpu_open(int place_on_node)
{
    (void)place_on_node;
    return (struct probe_gpu){.obstacle = "this mpiferry was built without CUDA"};
}

void *probe_gpu_allocate(enum probed_memory memory, size_t size)
{
    (void)memory, (void)size;
    return NULL;
}

const char *probe_gpu_copy(void *to, const void *from, size_t size)
{
    (void)to, (void)from, (void)size;
    return "there is no GPU";
}
