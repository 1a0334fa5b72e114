/* An MPI_Waitall as rounds of MPI_Waitsome, so that the layer can work in between. It never polls
 * with MPI_Testall, which in MPICH fails on file requests, partitioned ones and persistent
 * collectives, and queries a complete generalised one again each time. */
#ifndef INTERCEPT_CALLS_WAITALL_H
#define INTERCEPT_CALLS_WAITALL_H

#include "intercept/calls/claim.h"

/* In place of call_invoke: keeps the progress engine running. */
int waitall_polling(struct completion_call *completion);

/* Makes the call and ends its requests, uploading each staged receive while the others still
 * travel. False, with nothing done, if that would gain nothing. */
bool waitall_try(struct claim *claim, int *error);

#endif
