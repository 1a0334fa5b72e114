/* The layer's first traffic, which never ends if some of the job's ranks lack the layer. */
#ifndef INTERCEPT_CALLS_JOB_COMM_H
#define INTERCEPT_CALLS_JOB_COMM_H

#include "intercept/mpi/library.h"

#include <stdint.h>

/* Collective: makes the job's communicator. Ends the process, saying why, if the other ranks do not
 * come. They have all just been in a call that took this one `busy_ns`. */
MPI_Comm job_comm_create(MPI_Comm (*make_comm)(void), int size, uint64_t busy_ns);

#endif
