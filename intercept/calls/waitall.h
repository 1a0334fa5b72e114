/* An MPI_Waitall as rounds of MPI_Waitsome, so that the layer can work in between. */
#ifndef INTERCEPT_CALLS_WAITALL_H
#define INTERCEPT_CALLS_WAITALL_H

#include "intercept/calls/claim.h"

/* As invoke_polling, without MPI_Testall. MPICH's fails on file requests, partitioned ones and
 * persistent collectives, and queries a generalised one again each time. For messages it is still
 * the better, since MPICH 5's MPI_Testsome does not say which persistent one has failed. */
int waitall_polling(struct completion_call *completion);

/* Makes the call and ends its requests, uploading each staged receive while the others still
 * travel. False, with nothing done, if that would gain nothing. */
bool waitall_try(struct claim *claim, int *error);

#endif
