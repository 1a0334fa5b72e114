/* Buffers for buffered sends. Their contents belong to the MPI, so it can be given host memory. */
#ifndef INTERCEPT_CALLS_ATTACH_H
#define INTERCEPT_CALLS_ATTACH_H

#include "intercept/mpi/call.h"

struct attach_call {
    struct call call;
    void *buffer; /* for a detach, where its address goes */
    MPI_Count size;
};

int on_attach(struct attach_call *attach);
int on_detach(struct attach_call *detach);

#endif
