/* Waiting for another rank without holding up the MPI. */
#ifndef INTERCEPT_STAGE_WAITING_H
#define INTERCEPT_STAGE_WAITING_H

#include "intercept/mpi/library.h"

#include <stdbool.h>

/* A generalised request of no bytes, for which a cancel always comes too late. */
bool start_own_request(MPI_Request *request);

/* Lets the MPI move what others are waiting for. */
void poll_mpi(void);

/* One round of a wait for another rank. `*rounds` starts at 0. */
void wait_a_little(unsigned *rounds);

/* Logs it if so. Not every launcher ends a job when one of its ranks dies. */
bool neighbour_has_died(int process);

/* wait_a_little, for what only that process can do. False if it has died. */
bool wait_for_neighbour(int process, unsigned *rounds);

#endif
