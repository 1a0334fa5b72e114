/* One collective through the shared rings, in chunks: while the ranks reduce one, the next comes
 * down and the last goes up. */
#ifndef INTERCEPT_COLL_SHARED_RINGS_H
#define INTERCEPT_COLL_SHARED_RINGS_H

#include "intercept/coll/collective_call.h"
#include "intercept/copy/copy.h"
#include "intercept/core/comm.h"
#include "intercept/core/datatype.h"
#include "intercept/layout/reduction.h"

enum {
    MOST_EXCHANGE_RANKS = 64
};

struct exchange {
    const struct comm *comm;
    enum pattern pattern; /* ALLREDUCE, ALLGATHER or ALLTOALL */
    uint64_t share;       /* the bytes of one block */
    struct reduction reduction;
    bool in_place;
    bool is_doubtful;   /* the MPI may refuse these arguments */
    struct region from; /* all blocks */
    struct region to;
    struct datatype *held[2];
};

/* The same on every rank. */
enum exchange_outcome {
    EXCHANGE_FAILED,
    EXCHANGE_NOT_POSSIBLE, /* no buffer has been written, here or below */
    EXCHANGE_DOUBTFUL,     /* some rank's arguments are for the MPI to judge */
    EXCHANGE_NOT_WANTED,   /* no rank has GPU memory */
    EXCHANGE_DONE
};

/* Collective. Of the regions, only the memory is looked at unless `is_possible`. */
enum exchange_outcome exchange_run(const struct exchange *exchange, bool is_possible);

#endif
