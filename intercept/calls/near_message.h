/* Sends and receives whose peer may be a neighbour. */
#ifndef INTERCEPT_CALLS_NEAR_MESSAGE_H
#define INTERCEPT_CALLS_NEAR_MESSAGE_H

#include "intercept/calls/message.h"
#include "intercept/stage/plan.h"

/* A null communicator is that of a matched message of which nothing is known. */
static inline bool may_come_from_neighbour(const struct comm *comm, int source)
{
    if (!layer.has_near_messages || source == MPI_PROC_NULL) {
        return false;
    }
    return comm == NULL ||
           (source == MPI_ANY_SOURCE ? comm->places != NULL : comm_neighbour(comm, source) >= 0);
}

/* For the program's own bytes on their way through the MPI. */
static inline void note_plain_send(const struct comm *comm, struct envelope to, uint64_t bytes)
{
    int receiver = layer.has_near_messages && slot_of_length(bytes) >= 0 && comm != NULL
                       ? comm_neighbour(comm, to.peer)
                       : -1;
    if (receiver >= 0) {
        slots_note_plain(&(struct label){receiver, to.tag, comm->key, bytes});
    }
}

/* As plan_run, for a valid plan that has been entered. */
int near_message_run(struct plan *plan, struct message_call *message);

/* Starts a persistent send that has been met by a short cut, if one is open. */
void near_message_pack(struct operation *operation);

/* In place of the MPI's start, for an operation that has a parcel. An error has been raised. */
int near_message_start(struct operation *operation);

#endif
