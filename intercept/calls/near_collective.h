/* Large blocking collectives among the ranks of one node, made through their shared rings. Only
 * those in which every rank waits for every other anyway, since the ranks must first agree. */
#ifndef INTERCEPT_CALLS_NEAR_COLLECTIVE_H
#define INTERCEPT_CALLS_NEAR_COLLECTIVE_H

#include "intercept/calls/collective.h"
#include "intercept/stage/plan.h"

/* As plan_run, for any plan of a collective that has been entered. */
int near_collective_run(struct plan *plan, struct collective_call *collective);

#endif
