/* How the ranks of a communicator lie on their nodes. Those of one node make exchanges. A rail has
 * one rank of each node: the first ones, the second ones, and so on. */
#ifndef INTERCEPT_COLL_HIERARCHY_H
#define INTERCEPT_COLL_HIERARCHY_H

#include "intercept/coll/exchange.h"
#include "intercept/coll/rail.h"

struct hierarchy {
    struct comm_part part;
    enum {
        HIERARCHY_UNBUILT,
        HIERARCHY_BUILT,
        HIERARCHY_LACKING
    } state; /* the same on all ranks, as are the next three */
    bool has_had_gpu_memory;
    unsigned calls_to_skip;
    unsigned pause; /* of the last call that found no GPU memory */

    /* Its rank and size are those among the members: the ranks here, in their order. */
    struct channel channel;
    int members[MOST_CHANNEL_RANKS];
    int16_t local_ranks[MOST_CHANNEL_RANKS];
    struct exchange_block *blocks[2]; /* room for those of one exchange */

    int *node_of;     /* each rank's, which is the rank of that node in any rail */
    int rails;        /* as many as the smallest node has members */
    struct rail rail; /* the members beyond those have only its rank and size */
    struct rail_address address;
};

/* Whether every rank of the job makes collectives between nodes. */
extern bool hierarchies_are_on;

/* Collective over the job, after node_start. `obstacle` is as for that. */
void hierarchies_start(const char *obstacle);

/* The communicator's, which is made unbuilt if it has none. Null if memory is short. */
struct hierarchy *hierarchy_of(struct comm *comm);

/* Collective. It leaves the hierarchy built on all ranks, or lacking on all. */
void hierarchy_build(struct hierarchy *hierarchy, const struct comm *comm);

#endif
