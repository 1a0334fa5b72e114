/* What the short cuts' costs are made of. */
#ifndef INTERCEPT_P2P_COST_H
#define INTERCEPT_P2P_COST_H

#include "intercept/node/slots.h"

/* For one message to one receiver, in nanoseconds. */
struct estimate {
    enum rate kernel_rate; /* which latency a kernel has between these two ranks */
    uint64_t kernel;       /* that latency */
    uint64_t host_copy;    /* the latency of one copy between GPU and host */
    uint64_t by_kernel;    /* for the bytes themselves, within the GPU */
    uint64_t by_host;      /* and through host memory, download and upload overlapping */
    uint64_t packing;      /* what a type with gaps adds to a copy to the host */
    /* The message's weight, and that of the burst of sends that it is part of. */
    uint64_t weight;
    uint64_t burst;
};

/* Sends that are started together are received together, by one launch and in one turn on the GPU.
 * So each bears only its share of a latency. */
static inline uint64_t share_of(const struct estimate *estimate, uint64_t latency)
{
    return (uint64_t)((double)latency * (double)estimate->weight / (double)estimate->burst);
}

/* The plain path's download, the MPI's own copy and the upload follow each other. */
static inline uint64_t plain_cost_of(const struct estimate *estimate)
{
    return 2 * estimate->host_copy + 3 * estimate->by_host + estimate->packing;
}

/* Under the sender's lock. It adds a message that is not blocking to the burst. */
struct estimate cost_estimate(const struct rates *rates, struct region data, bool takes_turns,
                              bool is_blocking);

/* The program has turned from starting sends to waiting. */
void cost_end_burst(void);

#endif
