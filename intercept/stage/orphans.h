/* Operations whose requests the program has freed. The layer keeps the real request, since the MPI
 * still uses the stand-in, and a receive's data must reach the GPU before any later call can tell
 * the program that they have arrived. */
#ifndef INTERCEPT_STAGE_ORPHANS_H
#define INTERCEPT_STAGE_ORPHANS_H

#include "intercept/stage/operation.h"

#include <stdatomic.h>

extern atomic_int orphan_count;

void orphans_adopt(struct operation *operation);

/* Ends some that are complete. With `tells`, for a call from which the program may learn that a
 * message has arrived, those are all the receives whose data the layer has to deliver. */
void orphans_poll(bool tells);

/* Waits for those of one communicator, and ends them. */
void orphans_await(const struct comm *comm);

/* Once no rank sends any more: delivers what is on its way, and leaves the rest to the MPI. */
void orphans_finish(void);

#endif
