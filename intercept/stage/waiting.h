/* Waiting for another rank without holding up the MPI. */
#ifndef INTERCEPT_STAGE_WAITING_H
#define INTERCEPT_STAGE_WAITING_H

/* Lets the MPI move what others are waiting for. */
void poll_mpi(void);

/* One round of a wait for another rank. `*rounds` starts at 0. */
void wait_a_little(unsigned *rounds);

#endif
