#include "intercept/p2p/cost.h"

#include "common/smaller.h"
#include "trace/recorder.h"

enum {
    LEAST_FOR_KERNEL = 32 << 10 /* a type of this size is likely to need the pack kernel anyway */
};

/* The last burst is the best guess at the size of this one. */
static _Atomic uint64_t burst;
static _Atomic uint64_t last_burst;

void cost_end_burst(void)
{
    uint64_t weight = atomic_load_explicit(&burst, memory_order_relaxed);
    if (weight != 0) {
        last_burst = weight;
        burst = 0;
    }
}

struct estimate cost_estimate(const struct rates *rates, struct region data, bool takes_turns,
                              bool is_blocking)
{
    uint64_t now = trace_clock();
    uint64_t bytes = data.slice.bytes;
    struct estimate estimate = {.kernel_rate = takes_turns ? TURN_LATENCY : KERNEL_LATENCY};
    estimate.kernel = rate_of(rates, estimate.kernel_rate, now);
    estimate.host_copy = rate_of(rates, SHARED_LATENCY, now) / 2;
    estimate.by_kernel = time_for_bytes(bytes, rate_of(rates, KERNEL_PER_MIB, now));
    estimate.by_host = time_for_bytes(bytes, rate_of(rates, SHARED_PER_MIB, now));
    /* A kernel at each end. */
    estimate.packing =
        data.slice.layout != NULL && bytes >= LEAST_FOR_KERNEL ? 2 * estimate.kernel : 0;
    estimate.burst = estimate.weight = 1 + estimate.host_copy + estimate.by_host + estimate.packing;
    if (!is_blocking) {
        uint64_t so_far = estimate.weight + atomic_fetch_add(&burst, estimate.weight);
        estimate.burst = larger(so_far, last_burst);
    }
    return estimate;
}
