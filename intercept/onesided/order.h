/* An access that has been checked, in terms that need no MPI. */
#ifndef INTERCEPT_ONESIDED_ORDER_H
#define INTERCEPT_ONESIDED_ORDER_H

#include "intercept/onesided/access.h"
#include "intercept/onesided/place.h"
#include "intercept/onesided/reduction.h"
#include "intercept/stage/datatype.h"

enum side {
    SIDE_TARGET,
    SIDE_ORIGIN,
    SIDE_RESULT,
    SIDE_COMPARE,
    SIDE_COUNT
};

struct order {
    struct reduction reduction;
    bool fetches;
    struct place origin; /* never longer than the target; empty if nothing is sent */
    struct place result; /* as long as the target, if it fetches */
    struct place compare;
    struct stretch target; /* from a displacement of 0 */
    struct datatype *held[SIDE_COUNT];
};

/* Returns MPI_SUCCESS or, after logging the cause, an error class. Clear the order either way. */
int order_make(struct order *order, const struct access *access, struct access_uses uses);
void order_clear(struct order *order);

#endif
