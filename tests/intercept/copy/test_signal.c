/* The word that a kernel sets for another rank is set by the time that its batch has finished. Only
 * a real GPU can reorder the two. */
#include "intercept/copy/pinned.h"
#include "tests/support/unit/gpu_support.h"
#include "trace/recorder.h"

#include <sys/mman.h>

enum {
    WORDS = 1 << 24,
    NANOSECONDS = 500 * 1000 * 1000
};

int main(void)
{
    use_primary_context(0);
    gpu_start(true);
    int launches = 0;
    struct region from = region_of(bytes_at(new_device_bytes(KIB), 8));
    struct region to = region_of(bytes_at(new_device_bytes(KIB), 8));
    /* Small pages, as the slots have, so that the GPU must look for each word's. */
    _Atomic uint32_t *words = mmap(NULL, WORDS * sizeof *words, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(words != MAP_FAILED && pinned_register((char *)words, WORDS * sizeof *words));
    for (uint64_t start = trace_clock(); trace_clock() - start < NANOSECONDS;) {
        _Atomic uint32_t *signal = words + draw_between(0, WORDS - 1);
        struct batch batch = {0};
        *signal = 0;
        /* None is made while a cancelled one still waits for a busy GPU. */
        bool is_launched = copy_start_and_signal(&batch, to, from, signal);
        EXPECT(batch_wait(&batch));
        EXPECT_EQUAL(*signal, is_launched);
        launches += is_launched;
    }
    EXPECT(launches > 0);
    return 0;
}
