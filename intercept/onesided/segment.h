/* The blocks, the hidden window and the helper that several windows of one communicator share. Each
 * of their own would use up the MPI's communicators, and the process's threads and mappings. */
#ifndef INTERCEPT_ONESIDED_SEGMENT_H
#define INTERCEPT_ONESIDED_SEGMENT_H

#include "intercept/onesided/helper.h"
#include "intercept/stage/comm.h"
#include "intercept/stage/shared.h"

struct segment {
    const struct comm *comm;          /* its windows hold it */
    int capacity;                     /* in windows */
    uint32_t taken;                   /* a bit for each index */
    struct shared_address *addresses; /* of each rank's near memory */
    struct doorbell **near; /* the start of it; null if only its far blocks are in reach */
    MPI_Win far_window;     /* null if every rank has all near memory; always locked */
    struct helper helper;
    struct service services[];
};

/* Collective. Gives a window this rank's index in a segment that is the same on all ranks, with
 * counters and flags of 0. Null on all ranks if one has failed, or says that it has. */
struct segment *segment_join(const struct comm *comm, bool has_failed, int *index);

/* Collective over the window's ranks, once none makes accesses any more. `unmaps` is false if the
 * MPI may still have some of the memory attached. */
void segment_leave(struct segment *segment, int index, bool unmaps);

/* Does nothing if it runs already. False, after logging the cause, if it cannot. */
bool segment_start_helper(struct segment *segment);

/* A rank's near block, or null, and the displacement of a far one. */
struct near_block *segment_near_block(const struct segment *segment, int rank, int index);
MPI_Aint segment_far_block(const struct segment *segment, int index);

#endif
