/* An access to a dynamic window whose target spans kinds of memory, as several that each reach one.
 * So the MPI still makes every accumulate on host memory, and they stay atomic among themselves. */
#ifndef INTERCEPT_CALLS_ACCESS_SPLIT_H
#define INTERCEPT_CALLS_ACCESS_SPLIT_H

#include "intercept/calls/access.h"

/* The parts are not recorded and have no requests. An error has been raised. */
int access_split(const struct access *access, struct access_uses uses, struct call *call);

#endif
