/* An MPI_Waitall that uploads each staged receive as it arrives, while the others still travel. */
#ifndef INTERCEPT_CALLS_WAITALL_H
#define INTERCEPT_CALLS_WAITALL_H

#include "intercept/calls/claim.h"

/* Makes the call and ends its requests. False, with nothing done, if that would gain nothing. */
bool waitall_try(struct claim *claim, int *error);

#endif
