/* Operations whose requests the program has freed. The layer keeps the real request, since the MPI
 * still uses the staging buffer, and a receive's data must reach the GPU before any later call can
 * tell the program that they have arrived. */
#ifndef INTERCEPT_CORE_FREED_REQUESTS_H
#define INTERCEPT_CORE_FREED_REQUESTS_H

#include "intercept/core/operation.h"

void freed_requests_add(struct operation *operation);

/* Waits for those of one communicator, and ends them. */
void freed_requests_await(const struct comm *comm);

/* Once no rank sends any more: delivers what is on its way, and leaves the rest to the MPI. */
void freed_requests_finish(void);

#endif
