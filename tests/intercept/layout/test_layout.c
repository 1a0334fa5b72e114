/* Layouts on the CPU, against a naive model. */
#include "tests/support/unit/random_layout.h"

static char memory[2 * REACH];
static char expected[2 * REACH];
static char packed[REACH];

struct progress {
    const struct drawn *drawn;
    uint64_t bytes;
};

static bool check_piece(char *address, uint64_t at, uint64_t bytes, void *argument)
{
    struct progress *progress = argument;
    EXPECT_EQUAL(at, progress->bytes);
    for (uint64_t i = 0; i < bytes; i++) {
        EXPECT(address + i == memory + REACH + drawn_offset(progress->drawn, at + i));
    }
    progress->bytes += bytes;
    return true;
}

static void check_against_model(struct drawn *drawn)
{
    struct slice *slice = &drawn->slice;
    slice->base = memory + REACH;
    int64_t lower;
    int64_t upper;
    EXPECT(layout_bounds(slice, &lower, &upper));
    layout_pack(slice, packed);
    for (uint64_t i = 0; i < slice->bytes; i++) {
        int64_t offset = drawn_offset(drawn, i);
        EXPECT(lower <= offset && offset < upper);
        EXPECT_EQUAL(packed[i], memory[REACH + offset]);
    }
    fill_with_noise(packed, slice->bytes);
    for (uint64_t i = 0; i < slice->bytes; i++) {
        expected[REACH + drawn_offset(drawn, i)] = packed[i];
    }
    layout_unpack(slice, packed);
    EXPECT(memcmp(memory, expected, sizeof memory) == 0);
    struct progress progress = {drawn, 0};
    EXPECT(layout_visit_pieces(slice, check_piece, &progress));
    EXPECT_EQUAL(progress.bytes, slice->bytes);
}

static void draws_match_the_model_also_when_rebuilt(void)
{
    fill_with_noise(memory, sizeof memory);
    memcpy(expected, memory, sizeof memory);
    for (int draw = 0; draw < 3000; draw++) {
        struct drawn drawn = draw_slice();
        struct layout *original = drawn.slice.layout;
        if (original && draw % 2) {
            size_t size;
            const void *bytes = layout_serialise(original, &size);
            drawn.slice.layout = layout_rebuild(bytes, size);
            EXPECT(drawn.slice.layout != NULL);
            layout_release(original);
        }
        check_against_model(&drawn);
        drawn_free(&drawn);
    }
}

static bool check_inside(char *address, uint64_t at, uint64_t bytes, void *argument)
{
    (void)at;
    const int64_t *bounds = argument;
    EXPECT(bounds[0] <= (int64_t)address && (int64_t)address + (int64_t)bytes <= bounds[1]);
    return true;
}

/* A damaged layout is refused, or else keeps inside the bounds that it states. */
static void damage_cannot_escape_the_bounds(void)
{
    int refused = 0;
    for (int draw = 0; draw < 300; draw++) {
        struct drawn drawn = draw_slice();
        size_t size = 0;
        const void *bytes = drawn.slice.layout ? layout_serialise(drawn.slice.layout, &size) : NULL;
        if (bytes && size <= sizeof packed) {
            memcpy(packed, bytes, size);
            packed[draw_between(0, (int64_t)size - 1)] = (char)draw_between(0, 255);
            struct slice damaged = {NULL, layout_rebuild(packed, size), 0, 5000};
            int64_t bounds[2];
            if (damaged.layout && layout_bounds(&damaged, &bounds[0], &bounds[1])) {
                layout_visit_pieces(&damaged, check_inside, bounds);
            }
            refused += !damaged.layout;
            layout_release(damaged.layout);
        }
        drawn_free(&drawn);
    }
    EXPECT(refused > 50);
    struct layout_node own_child = {.count = 1, .item_size = 8, .children = 1};
    EXPECT(layout_rebuild(&own_child, sizeof own_child) == NULL);
    EXPECT(layout_rebuild(&own_child, sizeof own_child - 1) == NULL);
    EXPECT(layout_rebuild(&own_child, 0) == NULL);
}

static size_t nodes_of(struct layout_builder *builder, struct layout_node element)
{
    struct layout *layout;
    size_t size;
    EXPECT(layout_finish(builder, element, (int64_t)1 << 40, 0, &layout));
    layout_serialise(layout, &size);
    layout_release(layout);
    return size / sizeof element;
}

static void regular_layouts_stay_small(void)
{
    struct layout_builder builder = {0};
    EXPECT_EQUAL(nodes_of(&builder, layout_repeat(&builder, layout_run(8), 1000000000, 16)), 2);
    struct layout_list grid = {0};
    for (int64_t i = 0; i < 64000; i++) {
        int64_t place = i / 1600 * 1000000 + i / 40 % 40 * 1000 + i % 40 * 16;
        layout_append(&builder, &grid, layout_shift(layout_run(8), place));
    }
    EXPECT_EQUAL(nodes_of(&builder, layout_join(&builder, &grid)), 4);
}

int main(void)
{
    draws_match_the_model_also_when_rebuilt();
    damage_cannot_escape_the_bounds();
    regular_layouts_stay_small();
    return 0;
}
