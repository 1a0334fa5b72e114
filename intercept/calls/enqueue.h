/* The MPIX_*_enqueue calls. */
#ifndef INTERCEPT_CALLS_ENQUEUE_H
#define INTERCEPT_CALLS_ENQUEUE_H

#include "intercept/stream/queued_op.h"

struct enqueue_call {
    struct call call;
    enum queued_kind kind;
    struct operand send;
    struct operand receive;
    int peer;
    int tag;
    MPI_Op op;
    int count; /* of requests */
    bool waits_for_all;
};

int on_enqueue(struct enqueue_call *enqueue);
int on_enqueue_wait(struct enqueue_call *enqueue);

#endif
