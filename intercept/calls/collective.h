/* Collectives, in every form. */
#ifndef INTERCEPT_CALLS_COLLECTIVE_H
#define INTERCEPT_CALLS_COLLECTIVE_H

#include "intercept/mpi/call.h"

enum pattern {
    BARRIER,
    BROADCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    REDUCE, /* this and those below are the reductions */
    ALLREDUCE,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
};

struct collective_call {
    struct call call;
    enum pattern pattern;
    bool among_neighbours;
    struct operand send;
    struct operand receive;
    int root;
    /* Reductions: the elements that each rank gets. */
    MPI_Count share;
    struct integers shares;
    MPI_Op op;
};

int on_collective(struct collective_call *collective);

#endif
