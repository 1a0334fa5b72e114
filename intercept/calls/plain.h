/* Calls that are only recorded. */
#ifndef INTERCEPT_CALLS_PLAIN_H
#define INTERCEPT_CALLS_PLAIN_H

#include "intercept/core/scope.h"

struct plain_call {
    struct call call;
};

static inline int on_plain(struct plain_call *plain)
{
    call_enter_plainly(&plain->call);
    return call_invoke(&plain->call);
}

#endif
