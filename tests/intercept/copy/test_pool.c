/* The pool of pinned memory. */
#include "tests/support/unit/gpu_support.h"

#include <sys/mman.h>

static struct memory start_with_cap(size_t cap)
{
    settings.pinned_limit = cap;
    use_primary_context(0);
    return gpu_classify(new_device_bytes(1));
}

/* Takes them all, then gives them back. Returns how many were pinned. */
static size_t take_together(struct memory near, size_t count, size_t size)
{
    ARRAY_OF(struct bounce *) taken = {0};
    size_t pinned = 0;
    while (taken.count < count) {
        struct bounce *bounce = bounce_take(near, size);
        EXPECT(bounce->size >= size && (uintptr_t)bounce->bytes % 64 == 0);
        pinned += bounce->pinned;
        EXPECT(ARRAY_PUSH(&taken, bounce));
    }
    while (taken.count) {
        bounce_give(taken.items[--taken.count]);
    }
    free(taken.items);
    return pinned;
}

static void nothing_is_pinned_after_warm_up(void)
{
    struct memory near = start_with_cap(256 * MIB);
    EXPECT_EQUAL(sim_pinned_bytes(), 0);
    uint64_t warm = 0;
    for (int round = 0; round < 3; round++) {
        for (size_t size = 1; size < MIB; size += size / 2 + 1) {
            EXPECT_EQUAL(take_together(near, 20, size), 20);
        }
        warm = round ? warm : sim_calls("cuMemHostRegister");
    }
    EXPECT_EQUAL(sim_calls("cuMemHostRegister"), warm);
    EXPECT_EQUAL(sim_calls("cuMemHostUnregister"), 0);
    EXPECT_EQUAL(copy_totals().pinned, sim_pinned_bytes());
    EXPECT(sim_pinned_bytes() <= 32 * MIB);
}

static void one_size_makes_room_for_another_under_the_cap(void)
{
    struct memory near = start_with_cap(8 * MIB);
    EXPECT_EQUAL(take_together(near, 40000, 256), 8 * MIB / 256);
    EXPECT_EQUAL(take_together(near, 2, 8 * MIB), 1);
    EXPECT_EQUAL(take_together(near, 1, 8 * MIB + 1), 0);
    EXPECT_EQUAL(sim_pinned_bytes(), 8 * MIB);
    /* One of these bounces spans all four registrations. */
    char *device = new_device_bytes(8 * MIB);
    expect_round_trip(bytes_at(device, 8 * MIB - 3));
    struct layout_builder builder = {0};
    struct slice rows = bytes_at(device, 7 * MIB);
    EXPECT(layout_finish(&builder, layout_run(1000), 1001, 0, &rows.layout));
    expect_round_trip(rows);
    EXPECT_EQUAL(sim_failed_calls(), 0);
}

static void bounces_never_overlap(void)
{
    struct memory near = start_with_cap(3 * MIB + 100);
    struct bounce *held[60] = {0};
    for (int draw = 0; draw < 20000; draw++) {
        size_t slot = (size_t)draw_between(0, COUNT_OF(held) - 1);
        bounce_give(held[slot]);
        size_t size = (size_t)draw_between(0, (int64_t)1 << draw_between(0, 20));
        const struct bounce *taken = held[slot] = bounce_take(near, size);
        EXPECT(taken->size >= size);
        for (size_t i = 0; i < COUNT_OF(held); i++) {
            EXPECT(i == slot || !held[i] || held[i]->bytes + held[i]->size <= taken->bytes ||
                   taken->bytes + taken->size <= held[i]->bytes);
        }
    }
    EXPECT_EQUAL(sim_pinned_bytes(), 3 * MIB);
}

static void a_refusal_to_pin_is_neither_fatal_nor_final(void)
{
    struct memory near = start_with_cap(8 * MIB);
    sim_fail("cuMemHostRegister:1");
    expect_round_trip(bytes_at(new_device_bytes(100), 100));
    EXPECT_EQUAL(sim_calls("cuMemHostRegister"), 1);
    EXPECT(take_together(near, 2000, 100) > 0);
}

static void sizes_past_4_gib(void)
{
    struct memory near = start_with_cap(8 * MIB);
    size_t offset = 4096 * MIB + 8;
    struct slice slice = bytes_at(new_device_bytes(64 * KIB), 64 * KIB);
    struct bounce *bounce = bounce_take(near, offset + slice.bytes);
    if (!bounce) {
        puts("sizes past 4 GiB skipped: this machine grants no such allocation");
        exit(EXIT_SKIPPED);
    }
    fill_with_noise(bounce->bytes + offset, slice.bytes);
    EXPECT(move(&slice, bounce, offset, true) && move(&slice, bounce, 0, false));
    EXPECT(memcmp(bounce->bytes, bounce->bytes + offset, slice.bytes) == 0);
    EXPECT(bounce_take(near, SIZE_MAX - 1) == NULL);
}

static char *in_pool;

static void the_pool_is_not_mapped(void)
{
    EXPECT(msync(in_pool, 1, MS_ASYNC) != 0);
    EXPECT_EQUAL(gpu_classify(in_pool).kind, MEMORY_HOST);
    EXPECT_EQUAL(sim_failed_calls(), 0);
}

static void fork_leaves_the_pool_behind(void)
{
    in_pool = bounce_take(start_with_cap(8 * MIB), 1)->bytes;
    EXPECT(msync(in_pool, 1, MS_ASYNC) == 0);
    RUN_ALONE(the_pool_is_not_mapped);
}

int main(void)
{
    RUN_ALONE(nothing_is_pinned_after_warm_up);
    RUN_ALONE(one_size_makes_room_for_another_under_the_cap);
    RUN_ALONE(bounces_never_overlap);
    RUN_ALONE(a_refusal_to_pin_is_neither_fatal_nor_final);
    RUN_ALONE(fork_leaves_the_pool_behind);
    sizes_past_4_gib(); /* last, since it may end the program as skipped */
    return 0;
}
