/* Collectives, in every form. */
#ifndef INTERCEPT_CALLS_COLLECTIVE_H
#define INTERCEPT_CALLS_COLLECTIVE_H

#include "intercept/coll/collective_call.h"

int on_collective(struct collective_call *collective);

#endif
