/* Starting persistent requests, and freeing and cancelling any. */
#ifndef INTERCEPT_CALLS_REQUEST_H
#define INTERCEPT_CALLS_REQUEST_H

#include "intercept/mpi/call.h"

struct request_call {
    struct call call;
    int count;
};

int on_start(struct request_call *start);
int on_cancel(struct request_call *cancel);
int on_request_free(struct request_call *release);

#endif
