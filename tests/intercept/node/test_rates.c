/* Rates from made-up times. */
#include "intercept/node/rates.h"
#include "tests/support/unit/expect.h"

#define SECOND UINT64_C(1000000000)
#define MIB (UINT64_C(1) << 20)

static struct rates rates;
static struct samples samples;
static uint64_t now = SECOND;

static void add(int count, enum rate latency, uint64_t bytes, uint64_t took)
{
    for (int i = 0; i < count; i++, now += took) {
        rates_add(&rates, &samples, latency, bytes, now, now + took);
    }
}

static void a_rate_is_the_median_of_a_few_samples(void)
{
    uint64_t start = rate_of(&rates, KERNEL_LATENCY, now);
    add(2, KERNEL_LATENCY, 8, 5000000);
    add(SAMPLES_PER_RATE - 3, KERNEL_LATENCY, 8, 3000);
    EXPECT_EQUAL(rate_of(&rates, KERNEL_LATENCY, now), start);
    add(1, KERNEL_LATENCY, 8, 3000);
    EXPECT_EQUAL(rate_of(&rates, KERNEL_LATENCY, now), 3000);
}

static void a_large_message_tells_the_time_per_mib(void)
{
    add(SAMPLES_PER_RATE, SHARED_LATENCY, 8, 20000);
    add(SAMPLES_PER_RATE, SHARED_LATENCY, 4 * MIB, 20000 + 4 * 90000);
    EXPECT_EQUAL(rate_of(&rates, SHARED_PER_MIB, now), 90000);
    add(SAMPLES_PER_RATE, SHARED_LATENCY, MIB / 4, 1);
    EXPECT_EQUAL(rate_of(&rates, SHARED_PER_MIB, now), 90000);
    EXPECT_EQUAL(rate_of(&rates, SHARED_LATENCY, now), 20000);
}

static void a_rate_that_is_not_renewed_becomes_its_best(void)
{
    add(SAMPLES_PER_RATE, KERNEL_LATENCY, 8, 700000);
    EXPECT_EQUAL(rate_of(&rates, KERNEL_LATENCY, now), 700000);
    EXPECT_EQUAL(rate_of(&rates, KERNEL_LATENCY, now + 2 * SECOND), 3000);
    EXPECT_EQUAL(rate_of(&rates, SHARED_PER_MIB, now + 2 * SECOND),
                 rate_of(&(struct rates){0}, SHARED_PER_MIB, now));
}

int main(void)
{
    a_rate_is_the_median_of_a_few_samples();
    a_large_message_tells_the_time_per_mib();
    a_rate_that_is_not_renewed_becomes_its_best();
    return 0;
}
