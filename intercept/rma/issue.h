/* Issuing an access to GPU memory, or to any memory of an emulated window. */
#ifndef INTERCEPT_RMA_ISSUE_H
#define INTERCEPT_RMA_ISSUE_H

#include "intercept/core/protocol.h"
#include "intercept/rma/access.h"
#include "intercept/rma/window.h"

/* The target spans kinds of memory, and nothing has been touched. */
#define ISSUE_MIXED (-2)

/* Returns MPI_SUCCESS, that, PROTOCOL_DECLINED if the access is the MPI's or, after logging the
 * cause, an error class that is yet to be raised. The access is complete at the next
 * rma_context_await, or at once if the call has a request. */
int issue_access(struct window *window, const struct access *access, struct access_uses uses,
                 struct call *call, struct query query);

#endif
