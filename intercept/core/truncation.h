/* A message that is too long for its receive, when the MPI cannot see that. The standard leaves
 * most of what happens then open, so this does as the MPI would. */
#ifndef INTERCEPT_CORE_TRUNCATION_H
#define INTERCEPT_CORE_TRUNCATION_H

#include "intercept/mpi/library.h"

#include <stdbool.h>
#include <stdint.h>

/* Of a message of any length: how many bytes are written, and how many its status tells of. */
uint64_t bytes_delivered(uint64_t length, uint64_t room);
uint64_t bytes_counted(uint64_t length, uint64_t room);

enum truncation_report {
    TRUNCATED_IN_RECEIVE,    /* a blocking one, or the completion of one persistent request */
    TRUNCATED_IN_COMPLETION, /* a call that is given another request */
    TRUNCATED_IN_MATCHED,    /* MPI_Mrecv */
    TRUNCATED_IN_ANY,        /* one that is given many requests, and one status */
    TRUNCATED_IN_STATUS,     /* one with many statuses */
    TRUNCATED_IN_GET_STATUS
};

/* Calls the handler, and returns what the call is to return. */
int truncation_raise(MPI_Comm comm, enum truncation_report report);

#endif
