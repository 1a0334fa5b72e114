/* With nothing recorded, the driver is not asked about memory that cannot be a GPU's. */
#include "common/settings.h"
#include "intercept/cuda/host_ranges.h"
#include "tests/support/unit/gpu_support.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static int in_static_data[1000];

static void *look_at_stacks(void *on_other_stack)
{
    int local = 0;
    EXPECT(is_in_host_range(&local));
    EXPECT(!is_in_host_range(on_other_stack));
    return NULL;
}

/* Runs before the layer's constructor. CUDA's memory pools lie below the heap. */
__attribute__((constructor(101))) static void look_early(void)
{
    EXPECT(!is_in_host_range((void *)0x302000000));
}

int main(void)
{
    int local = 0;
    EXPECT(is_in_host_range(&local));
    EXPECT(is_in_host_range(&in_static_data[999]));
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, look_at_stacks, &local) && !pthread_join(thread, NULL));
    char *on_heap = sbrk(4096);
    EXPECT(is_in_host_range(on_heap) && !is_in_host_range(on_heap + 4096));
    EXPECT(!is_in_host_range(mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));

    use_primary_context(0);
    CUdeviceptr device = new_device_memory(8);
    CUdeviceptr managed;
    EXPECT_CUDA(cuMemAllocManaged(&managed, 8, CU_MEM_ATTACH_GLOBAL));
    static _Alignas(4096) char pinned[4096];
    EXPECT_CUDA(cuMemHostRegister(pinned, sizeof pinned, 0));
    settings.record = RECORD_TRACE;
    EXPECT_EQUAL(gpu_classify(pinned).kind, MEMORY_PINNED);
    settings.record = RECORD_OFF;
    EXPECT_EQUAL(gpu_classify(pinned).kind, MEMORY_HOST);
    EXPECT_EQUAL(gpu_classify((void *)device).kind, MEMORY_DEVICE);
    EXPECT_EQUAL(gpu_classify((void *)managed).kind, MEMORY_MANAGED);
    return 0;
}
