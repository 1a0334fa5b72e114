/* Puts, gets and atomic operations, in every form. */
#ifndef INTERCEPT_CALLS_ACCESS_H
#define INTERCEPT_CALLS_ACCESS_H

#include "intercept/rma/access.h"

struct access_call {
    struct call call;
    struct access access;
};

int on_access(struct access_call *made);

#endif
