/* The request that the program gets for a queued send or receive is a generalised one, so besides
 * MPIX_Wait_enqueue every Wait and Test on the host can complete it. */
#ifndef INTERCEPT_STREAM_GREQUESTS_H
#define INTERCEPT_STREAM_GREQUESTS_H

#include "intercept/stream/queued_op.h"

/* Returns MPI_SUCCESS or, after logging the cause, an error class. */
int grequest_issue(struct queued_op *queued);

/* Null if the request is none of these. */
struct queued_op *grequest_find(MPI_Request request);

/* Frees the request, for a wait on the stream. The caller must hold the queued operation. */
void grequest_consume(struct queued_op *queued);

/* For MPI_Request_free. False if the request is none of these. */
bool grequest_free(MPI_Request request);

/* At the job's end. */
void grequests_finish(void);

#endif
