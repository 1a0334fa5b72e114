#include "intercept/rma/agreed_error.h"

#include "intercept/core/errors.h"

#include <stdarg.h>
#include <stdio.h>

void agreed_error_set(struct agreed_error *agreed, int error, const char *format, ...)
{
    if (agreed->error != MPI_SUCCESS) {
        return;
    }
    agreed->error = error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(agreed->cause, sizeof agreed->cause, format, arguments);
    va_end(arguments);
}

int agreed_error_exchange(const struct agreed_error *own, const struct comm *comm)
{
    int failed_rank = own->error != MPI_SUCCESS ? comm->rank : comm->size;
    int error = pmpi.Allreduce(MPI_IN_PLACE, &failed_rank, 1, MPI_INT, MPI_MIN, comm->handle);
    if (error != MPI_SUCCESS || failed_rank == comm->size) {
        return error_class_of(error);
    }
    struct agreed_error heard = *own;
    error = pmpi.Bcast(&heard, sizeof heard, MPI_BYTE, failed_rank, comm->handle);
    if (error != MPI_SUCCESS) {
        return error_class_of(error);
    }
    log_error("the window is not made, since rank %d of its communicator %s", failed_rank,
              heard.cause);
    return heard.error;
}
