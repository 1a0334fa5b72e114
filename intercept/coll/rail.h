/* Collectives on host memory among one rank of each node. They are made of the MPI's messages on
 * the layer's communicator. A communicator of their own cannot always be had, and a sum must have
 * the same bits in every run. Each takes a number of rounds that is logarithmic in the nodes. */
#ifndef INTERCEPT_COLL_RAIL_H
#define INTERCEPT_COLL_RAIL_H

#include "intercept/layout/reduction.h"

enum {
    EVERY_NODE = -1
};

/* Threads may be on several rails at once, so a rank receives with another tag on each. */
struct rail_address {
    int job_rank;
    int tag;
};

struct rail {
    int rank;
    int size;
    struct rail_address *addresses;
};

/* The tag is 0 if none is left. */
struct rail_address rail_address_take(void);
void rail_address_give(struct rail_address address);

/* These return the MPI's first error, and make all their calls even so. */
int rail_broadcast(const struct rail *rail, char *data, uint64_t bytes, int root);

/* In place, with `block` bytes for each rank. */
int rail_allgather(const struct rail *rail, char *data, uint64_t block);

/* In place. `scratch` is as long as the data, and `root` may be EVERY_NODE. */
int rail_reduce(const struct rail *rail, char *data, char *scratch, uint64_t bytes,
                struct reduction reduction, int root);

#endif
