/* Raising the layer's own failures as MPI errors. The cause is logged where it is found. */
#ifndef INTERCEPT_CORE_ERRORS_H
#define INTERCEPT_CORE_ERRORS_H

#include "intercept/mpi/call.h"

/* Through the handler of the call's window, file or communicator. Returns `error`. */
int call_fail(const struct call *call, int error);

/* Logs the shortage and returns its error class. */
int error_out_of_memory(void);

int error_class_of(int code);

/* Whether it says that an argument is bad, so that the call has done nothing. */
bool error_is_refusal(int code);

#endif
