/* The program's error handlers run once the layer has finished with the call that failed. So one
 * that communicates, or never returns, finds nothing half done. */
#ifndef INTERCEPT_CALLS_ERRHANDLER_H
#define INTERCEPT_CALLS_ERRHANDLER_H

#include "intercept/core/scope.h"

struct errhandler_call {
    struct call call;
    void *function;
    size_t handle_size;
    MPI_Errhandler *found; /* by a call that gets one */
};

int on_create_errhandler(struct errhandler_call *making);
int on_comm_errhandler(struct errhandler_call *access);

extern THREAD_LOCAL int errhandlers_due;

/* For an MPI call during which a handler has fallen due. MPICH 5 returns MPI_SUCCESS then, and the
 * layer would deliver data that never came. It gets the error, which errhandlers_run hides again.
 */
int errhandlers_reveal(int error);

HOT_INLINE int errhandlers_true_result(int before, int error)
{
    return RARELY(errhandlers_due > before) ? errhandlers_reveal(error) : error;
}

/* Calls those that have fallen due since there were `before`. Returns the call's result. */
int errhandlers_run(int before, int error);

HOT_INLINE int errhandlers_end(int before, int error)
{
    return RARELY(errhandlers_due > before) ? errhandlers_run(before, error) : error;
}

#endif
