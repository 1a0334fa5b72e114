/* The part of a collective that crosses the network: a collective on host memory for each
 * chunk, while the next chunk is downloaded and the last one uploaded. */
#ifndef INTERCEPT_COLL_NETWORK_H
#define INTERCEPT_COLL_NETWORK_H

#include "intercept/coll/exchange.h"
#include "intercept/coll/rail.h"

enum {
    NETWORK_GRAIN = 4096, /* holds whole elements */
    MOST_PERSONAL_RANKS =
        128 /* in a gather, a scatter or an all-to-all; an all-gather has MOST_BLOCKS */
};

#define NOWHERE UINT64_MAX

/* A region is empty where there is nothing to give or to take. */
struct network_call {
    enum pattern pattern;    /* none after REDUCE, whose root may be EVERY_NODE */
    MPI_Comm comm;           /* of a gather, a scatter or an all-to-all */
    const struct rail *rail; /* of the others */
    int rank;
    int size;
    int root;
    uint64_t bytes; /* of one block */
    struct region from;
    struct region to;
    const uint64_t *places; /* where each rank's block goes in `to`, if this rank gets them all */
    bool keeps_own_block;   /* as the root of a scatter in place does, where it need not exist */
    struct reduction reduction;
};

/* False if anything has failed. It makes all its MPI calls even so, and leaves no rank waiting. */
bool network_run(const struct network_call *call);

#endif
