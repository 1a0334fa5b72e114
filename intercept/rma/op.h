/* An access that has been checked, in terms that need no MPI. */
#ifndef INTERCEPT_RMA_OP_H
#define INTERCEPT_RMA_OP_H

#include "intercept/copy/copy.h"
#include "intercept/core/datatype.h"
#include "intercept/layout/reduction.h"
#include "intercept/rma/access.h"

enum {
    SIDE_TARGET,
    SIDE_ORIGIN,
    SIDE_RESULT,
    SIDE_COMPARE,
    SIDE_COUNT
};

struct rma_op {
    struct reduction reduction;
    bool fetches;
    struct region origin; /* never longer than the target; empty if nothing is sent */
    struct region result; /* as long as the target, if it fetches */
    struct region compare;
    struct slice target; /* from a displacement of 0 */
    struct datatype *held[SIDE_COUNT];
};

/* Returns MPI_SUCCESS or, after logging the cause, an error class. Clear the op either way. */
int rma_op_make(struct rma_op *op, const struct access *access, struct access_uses uses);
void rma_op_clear(struct rma_op *op);

#endif
