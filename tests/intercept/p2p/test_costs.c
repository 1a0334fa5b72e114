/* Which short cut is the cheapest, with the starting rates and with measured ones. */
#include "intercept/p2p/protocols.h"
#include "tests/support/unit/expect.h"
#include "trace/recorder.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)

enum {
    TAKES_TURNS = 1,
    HAS_GAPS = 2,
    UNMAPPABLE = 4,
    NONBLOCKING = 8
};

static struct rates rates;

static const char *cheapest(uint64_t bytes, int facts)
{
    static char some_layout;
    struct region data = {
        .slice = {.layout = facts & HAS_GAPS ? (struct layout *)&some_layout : NULL,
                  .bytes = bytes}};
    struct send_query asked = {
        .estimate = cost_estimate(&rates, data, facts & TAKES_TURNS, !(facts & NONBLOCKING))};
    const struct protocol *best = &shared_short_cut.protocol;
    for (const struct protocol *const *row = message_protocols; *row != NULL; row++) {
        bool declines = *row == &mapped_short_cut.protocol && (facts & (HAS_GAPS | UNMAPPABLE));
        best = !declines && (*row)->cost(&asked.query) < best->cost(&asked.query) ? *row : best;
    }
    return best->name;
}

static void a_lone_message_pays_for_its_launch(void)
{
    EXPECT_TEXT(cheapest(8, 0), "mapped");
    EXPECT_TEXT(cheapest(64 * KIB, UNMAPPABLE), "shared");
    EXPECT_TEXT(cheapest(MIB, UNMAPPABLE), "ring");
    EXPECT_TEXT(cheapest(KIB, HAS_GAPS), "shared");
    EXPECT_TEXT(cheapest(64 * KIB, HAS_GAPS), "ring");
    EXPECT_TEXT(cheapest(MIB, TAKES_TURNS), "shared");
    EXPECT_TEXT(cheapest(16 * MIB, TAKES_TURNS), "mapped");
    EXPECT_TEXT(cheapest(64 * KIB, TAKES_TURNS | HAS_GAPS), "ring");
}

static void a_burst_shares_one_turn(void)
{
    EXPECT_TEXT(cheapest(KIB, TAKES_TURNS | NONBLOCKING), "shared");
    for (int i = 0; i < 62; i++) {
        cheapest(KIB, TAKES_TURNS | NONBLOCKING);
    }
    EXPECT_TEXT(cheapest(KIB, TAKES_TURNS | NONBLOCKING), "mapped");
    cost_end_burst();
    EXPECT_TEXT(cheapest(KIB, TAKES_TURNS), "shared");
    EXPECT_TEXT(cheapest(KIB, TAKES_TURNS | NONBLOCKING), "mapped");
    cost_end_burst();
    EXPECT_TEXT(cheapest(KIB, TAKES_TURNS | NONBLOCKING), "shared");
}

static void a_slower_bus_moves_the_threshold(void)
{
    struct samples samples = {0};
    uint64_t later = trace_clock() + UINT64_C(3600000000000); /* so that the rate stays fresh */
    EXPECT_TEXT(cheapest(4 * MIB, TAKES_TURNS), "shared");
    for (int i = 0; i < SAMPLES_PER_RATE; i++) {
        rates_add(&rates, &samples, SHARED_LATENCY, 4 * MIB, later, later + 300000);
    }
    EXPECT_TEXT(cheapest(4 * MIB, TAKES_TURNS), "mapped");
    EXPECT_TEXT(cheapest(MIB, TAKES_TURNS), "shared");
}

int main(void)
{
    a_lone_message_pays_for_its_launch();
    a_burst_shares_one_turn();
    a_slower_bus_moves_the_threshold();
    return 0;
}
