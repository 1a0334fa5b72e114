/* One collective through the shared rings, in chunks: while the ranks reduce one, the next comes
 * down and the last goes up. */
#ifndef INTERCEPT_CALLS_RELAY_H
#define INTERCEPT_CALLS_RELAY_H

#include "intercept/calls/collective.h"
#include "intercept/cuda/gpu.h"
#include "intercept/onesided/reduction.h"
#include "intercept/stage/comm.h"
#include "intercept/stage/datatype.h"

enum {
    MOST_RELAY_RANKS = 64
};

struct relay_side {
    void *buffer;
    struct datatype *type;
    struct memory memory;
};

struct relay {
    const struct comm *comm;
    enum pattern pattern; /* ALLREDUCE, ALLGATHER or ALLTOALL */
    uint64_t share;       /* the bytes of one block */
    struct reduction reduction;
    bool in_place;
    bool is_doubtful; /* the MPI may refuse these arguments */
    struct relay_side from;
    struct relay_side to;
};

/* The same on every rank. */
enum relay_outcome {
    RELAY_FAILED,
    RELAY_NOT_POSSIBLE, /* no buffer has been written, here or below */
    RELAY_DOUBTFUL,     /* some rank's arguments are for the MPI to judge */
    RELAY_NOT_WANTED,   /* no rank has GPU memory */
    RELAY_DONE
};

/* Collective. Of the sides, only the memory is looked at unless `is_possible`. */
enum relay_outcome relay_run(const struct relay *relay, bool is_possible);

#endif
