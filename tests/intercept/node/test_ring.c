/* Room in a ring, against a map of its bytes. */
#include "common/settings.h"
#include "intercept/node/ring.h"
#include "tests/support/unit/expect.h"
#include "tests/support/unit/random_layout.h"

enum {
    SIZE = 2 << 20,
    EXTENTS = 40
};

static void the_segments_tile_the_ring(void)
{
    uint64_t end = 0;
    for (int i = 0; i < RING_SEGMENTS; i++) {
        EXPECT_EQUAL(ring_segment_start(SIZE, i), end);
        end += ring_segment_size(SIZE, i);
    }
    EXPECT_EQUAL(end, SIZE);
    EXPECT_EQUAL(ring_size_within(SIZE + 1000), SIZE);
    EXPECT_EQUAL(ring_size_within(1000), 0);
}

static void the_lowest_segment_that_fits_is_used(void)
{
    struct ring ring = {.size = SIZE};
    struct extent small;
    struct extent half;
    struct extent other;
    EXPECT(ring_take(&ring, &small, 1) && small.segment == 0 && small.offset == 0);
    EXPECT(!ring_take(&ring, &half, SIZE / 2 + 1));
    EXPECT(ring_take(&ring, &half, SIZE / 2) && half.segment == RING_SEGMENTS - 1);
    EXPECT(!ring_take(&ring, &other, SIZE / 2));
    ring_give(&ring, &half);
    ring_give(&ring, &half);
    EXPECT(ring_take(&ring, &other, SIZE / 2));
}

static void mark(const struct extent *extent, char from, char to)
{
    static char is_taken[SIZE];
    EXPECT(extent->offset + extent->size <= ring_segment_size(SIZE, extent->segment));
    char *bytes = is_taken + ring_segment_start(SIZE, extent->segment) + extent->offset;
    EXPECT(bytes[0] == from && memcmp(bytes, bytes + 1, extent->size - 1) == 0);
    memset(bytes, to, extent->size);
}

static void extents_never_overlap_and_all_room_comes_back(void)
{
    struct ring ring = {.size = SIZE};
    struct extent extents[EXTENTS] = {0};
    int refusals = 0;
    for (int round = 0; round < 20000; round++) {
        struct extent *extent = &extents[draw_between(0, EXTENTS - 1)];
        uint64_t bytes = (uint64_t)draw_between(1, SIZE >> draw_between(1, 12));
        if (extent->size != 0) {
            mark(extent, 1, 0);
            ring_give(&ring, extent);
        } else if (ring_take(&ring, extent, bytes)) {
            EXPECT(extent->size >= bytes && extent->offset % 256 == 0);
            mark(extent, 0, 1);
        } else {
            refusals++;
        }
    }
    EXPECT(refusals > 0);
    for (int i = 0; i < EXTENTS; i++) {
        ring_give(&ring, &extents[i]);
    }
    for (int i = RING_SEGMENTS - 1; i >= 0; i--) {
        EXPECT(ring_take(&ring, &extents[i], ring_segment_size(SIZE, i)));
    }
}

int main(void)
{
    settings.assertions = true;
    the_segments_tile_the_ring();
    the_lowest_segment_that_fits_is_used();
    extents_never_overlap_and_all_room_comes_back();
    return 0;
}
