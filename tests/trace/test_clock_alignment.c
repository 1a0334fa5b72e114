#include "tests/support/unit/expect.h"
#include "trace/convert/timing.h"

static struct timing with_offsets(int64_t first, int64_t last, uint64_t length)
{
    return timing_between((struct clock_point){1, 1000, first, 0},
                          (struct clock_point){2, 1000 + length, last, 0});
}

int main(void)
{
    struct timing drifting = with_offsets(-100, -300, 1000);
    EXPECT_EQUAL(timing_corrected(&drifting, 1500), 1300);

    /* Clocks that only a damaged journal has. */
    struct timing racing = with_offsets(5, INT64_MAX, 1);
    EXPECT_EQUAL(timing_corrected(&racing, 2000), 2005);
    struct timing wrapping = with_offsets(INT64_MAX, INT64_MIN, 1000);
    EXPECT_EQUAL(timing_corrected(&wrapping, 2000), (uint64_t)INT64_MAX + 2001);
    struct timing standing = {0};
    EXPECT_EQUAL(timing_corrected(&standing, 7), 7);
    return 0;
}
