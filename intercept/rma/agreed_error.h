/* A rank's reason why a collective call cannot go on, which all ranks then learn. */
#ifndef INTERCEPT_RMA_AGREED_ERROR_H
#define INTERCEPT_RMA_AGREED_ERROR_H

#include "common/log.h"
#include "intercept/core/comm.h"

/* All zeros is none. */
struct agreed_error {
    int error; /* a class */
    char cause[252];
};

/* The first stands. The words follow "rank 3 ". */
void agreed_error_set(struct agreed_error *agreed, int error, const char *format, ...)
    PRINTF_LIKE(3);

/* Collective. MPI_SUCCESS if no rank has an error. Otherwise every rank logs the cause of the
 * lowest that does, and gets its class, which is yet to be raised. */
int agreed_error_exchange(const struct agreed_error *own, const struct comm *comm);

#endif
