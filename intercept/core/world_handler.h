/* MPICH raises a truncation that MPI_Request_get_status finds on the world, which must not end a
 * job that handles the errors of the receive's communicator. So for that call the world gets a
 * handler that stands in for MPI_ERRORS_ARE_FATAL: it is fatal in all other threads. */
#ifndef INTERCEPT_CORE_WORLD_HANDLER_H
#define INTERCEPT_CORE_WORLD_HANDLER_H

#include "intercept/mpi/call.h"

bool has_default_handler(MPI_Comm comm);

int get_status_of_receive(MPI_Comm comm, MPI_Request request, int *is_complete, MPI_Status *status);

/* For the program's calls that set a communicator's handler, or get it into `*found`. They neither
 * see the stand-in nor are undone with it. */
int invoke_past_stand_in(struct call *call, MPI_Errhandler *found);

#endif
