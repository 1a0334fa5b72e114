/* A put, a get or an atomic operation, as the program asked for it. */
#ifndef INTERCEPT_RMA_ACCESS_H
#define INTERCEPT_RMA_ACCESS_H

#include "intercept/core/use.h"

enum access_kind {
    ACCESS_PUT,
    ACCESS_GET,
    ACCESS_ACCUMULATE,
    ACCESS_GET_ACCUMULATE,
    ACCESS_COMPARE_AND_SWAP,
};

struct access {
    enum access_kind kind;
    struct operand origin;
    struct operand result; /* also the buffer of a get */
    struct operand compare;
    struct operand target; /* has no buffer */
    int rank;
    MPI_Aint displacement;
    MPI_Op op;
    bool of_one_element; /* the call has no counts, and only the target's type */
};

/* The surveyed buffers of an access. Those that it does not have are empty. */
struct access_uses {
    const struct use *origin;
    const struct use *result;
    const struct use *compare;
};

static inline bool access_is_atomic(const struct access *access)
{
    return access->kind != ACCESS_PUT && access->kind != ACCESS_GET;
}

static inline bool access_fetches(const struct access *access)
{
    return access->kind != ACCESS_PUT && access->kind != ACCESS_ACCUMULATE;
}

#endif
