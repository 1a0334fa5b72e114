/* The families of a call. It has FAMILY_OTHER too unless doctor's probe tries its like, so these
 * rules and cli/probe/ change together. core/policy.c adds what follows from the buffers. */
#ifndef INTERCEPT_CALLS_FAMILY_H
#define INTERCEPT_CALLS_FAMILY_H

#include "intercept/calls/collective.h"
#include "intercept/calls/file.h"
#include "intercept/calls/message.h"
#include "intercept/core/comm.h"

unsigned families_of_message(const struct message_call *message, const struct comm *comm);
unsigned families_of_collective(const struct collective_call *collective, const struct comm *comm);
unsigned families_of_transfer(const struct file_call *transfer);
unsigned families_of_window(int flavor);

#endif
