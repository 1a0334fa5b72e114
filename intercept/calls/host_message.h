/* The short way for the commonest call: one send or receive of a predefined type in host memory.
 * It records what a plan would, without making one. */
#ifndef INTERCEPT_CALLS_HOST_MESSAGE_H
#define INTERCEPT_CALLS_HOST_MESSAGE_H

#include "intercept/calls/message.h"
#include "intercept/cuda/gpu.h"

/* True if it has made the call. If not, and it has found the buffer's memory, that is in `found`.
 */
bool host_message_try(struct message_call *message, struct comm *comm, struct memory *found,
                      int *error);

#endif
