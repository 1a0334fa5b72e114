#include "tests/programs/support/kernels.h"

#include "tests/programs/support/kernel_arguments.h"
#include "tests/programs/support/memory.h"

#include <unistd.h>

static const char ptx[] = {
#include "test_kernels.h"

    0};

static struct {
    unsigned long long context;
    CUfunction spin, fill, verify;
    CUstream stream;
    struct spin_flags *flags;
    unsigned *wrong;
} loaded;

CUstream stream_new(void)
{
    CUstream stream;
    current_context();
    CHECK_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

void kernels_load(void)
{
    unsigned long long context;
    CHECK_CUDA(cuCtxGetId(current_context(), &context));
    if (loaded.stream && loaded.context == context) {
        return;
    }
    CUmodule module;
    CHECK_CUDA(cuModuleLoadData(&module, ptx));
    CHECK_CUDA(cuModuleGetFunction(&loaded.spin, module, "test_spin"));
    CHECK_CUDA(cuModuleGetFunction(&loaded.fill, module, "test_fill"));
    CHECK_CUDA(cuModuleGetFunction(&loaded.verify, module, "test_verify"));
    loaded.context = context;
    loaded.stream = stream_new();
    loaded.flags = memory_new(PINNED, sizeof *loaded.flags);
    loaded.wrong = memory_new(PINNED, sizeof *loaded.wrong);
}

static void launch(const CUfunction *kernel, unsigned blocks, unsigned threads, CUstream stream,
                   void *argument)
{
    kernels_load();
    CHECK_CUDA(cuLaunchKernel(*kernel, blocks, 1, 1, threads, 1, 1, 0, stream, &argument, NULL));
}

/* One block would take many seconds over gibibytes. */
static unsigned blocks_for(size_t size)
{
    return size > 16 << 20 ? 4096 : 1;
}

void kernel_fill(CUstream stream, void *bytes, size_t size, uint64_t seed)
{
    launch(&loaded.fill, blocks_for(size), 64, stream,
           &(struct pattern_argument){bytes, size, seed, NULL});
}

void kernel_delay(CUstream stream, long long ticks)
{
    launch(&loaded.spin, 1, 1, stream, &(struct spin_argument){NULL, ticks});
}

unsigned kernel_count_wrong(const void *bytes, size_t size, uint64_t seed)
{
    kernels_load();
    *loaded.wrong = 0;
    launch(&loaded.verify, blocks_for(size), 64, loaded.stream,
           &(struct pattern_argument){(unsigned char *)bytes, size, seed, loaded.wrong});
    CHECK_CUDA(cuStreamSynchronize(loaded.stream));
    return *loaded.wrong;
}

static void spin(CUstream stream, unsigned blocks, unsigned threads)
{
    kernels_load();
    *loaded.flags = (struct spin_flags){0, 0};
    launch(&loaded.spin, blocks, threads, stream,
           &(struct spin_argument){loaded.flags, 20000000000});
}

void spin_start(CUstream stream)
{
    spin(stream, 1, 1);
}

void spin_start_filling(CUstream stream)
{
    spin(stream, 600, 1024);
    usleep(20 * 1000); /* until it has its room */
}

void spin_stop(CUstream stream)
{
    loaded.flags->released = 1;
    CHECK_CUDA(cuStreamSynchronize(stream));
    if (loaded.flags->gave_up) {
        FAIL("something waited for the program's kernel");
    }
}
