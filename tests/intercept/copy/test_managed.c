/* When the CPU copies managed memory, with made-up times. */
#include "intercept/copy/managed.h"
#include "tests/support/unit/gpu_support.h"

enum {
    MILLISECOND = 1000 * 1000,
    FAULT = 50 * 1000
};

static struct region new_managed(size_t bytes)
{
    CUdeviceptr address;
    use_primary_context(0);
    EXPECT_CUDA(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
    return region_of(bytes_at((void *)address, bytes));
}

static void pages_that_stay_on_the_host_need_no_cuda_copy(void)
{
    struct region region = new_managed(KIB);
    managed_note_copy(region, 0, FAULT);
    EXPECT(managed_is_for_cpu(region, FAULT));
    managed_note_copy(region, FAULT, FAULT + 100);
    expect_round_trip(region.slice);
    EXPECT_EQUAL(copy_totals().copies, 0);
    expect_round_trip(new_managed(MIB).slice);
    EXPECT_EQUAL(copy_totals().copies, 2);
}

static void pages_that_kernels_use_are_tried_ever_more_rarely(void)
{
    struct region region = new_managed(KIB);
    int tries = 0;
    for (uint64_t now = 0; now < UINT64_C(10000) * MILLISECOND; now += MILLISECOND) {
        if (managed_is_for_cpu(region, now)) {
            managed_note_copy(region, now, now + FAULT);
            tries++;
        }
    }
    EXPECT(tries > 30 && tries < 66);
}

static void the_blocks_of_a_buffer_are_judged_one_by_one(void)
{
    struct region buffer = new_managed(64 * KIB);
    for (uint64_t first = 0; first < 64 * KIB; first += 16 * KIB) {
        managed_note_copy(region_part(buffer, first, KIB), 0, FAULT);
    }
    EXPECT(managed_is_for_cpu(buffer, FAULT));

    /* The first fetches the page that holds the second. */
    for (int call = 0; call < 2; call++) {
        managed_note_copy(region_part(buffer, 0, 8), 0, FAULT);
        managed_note_copy(region_part(buffer, 8, 8), 0, 100);
    }
    EXPECT(!managed_is_for_cpu(buffer, FAULT));
}

static void a_fault_after_the_layers_own_kernel_ends_no_trial(void)
{
    struct region region = new_managed(KIB);
    managed_note_copy(region, 0, FAULT);
    managed_note_copy(region, 0, FAULT);
    managed_note_kernel(region);
    managed_note_copy(region, 0, FAULT);
    managed_note_copy(region, 0, FAULT);
    EXPECT(managed_is_for_cpu(region, FAULT));
    managed_note_copy(region, 0, FAULT);
    EXPECT(!managed_is_for_cpu(region, FAULT));
}

static bool always(struct memory memory)
{
    (void)memory;
    return true;
}

static void ranks_that_take_turns_do_not_try(void)
{
    settings.rates = RATES_FIXED;
    struct region region = new_managed(4 * MIB);
    EXPECT(!managed_is_for_cpu(region_part(region, 0, KIB), 0));
    managed_ask_about_turns(always);
    EXPECT(managed_is_for_cpu(region_part(region, 0, MIB), 0));
    EXPECT(!managed_is_for_cpu(region_part(region, 3 * MIB, KIB), 0));
}

int main(void)
{
    RUN_ALONE(pages_that_stay_on_the_host_need_no_cuda_copy);
    RUN_ALONE(pages_that_kernels_use_are_tried_ever_more_rarely);
    RUN_ALONE(the_blocks_of_a_buffer_are_judged_one_by_one);
    RUN_ALONE(a_fault_after_the_layers_own_kernel_ends_no_trial);
    RUN_ALONE(ranks_that_take_turns_do_not_try);
    return 0;
}
