/* Who is who in a communicator. */
#ifndef ANALYSIS_COMM_H
#define ANALYSIS_COMM_H

#include "analysis/definitions.h"

bool comm_is_self(const struct comm *comm);
bool comm_has(const struct comm *comm, const struct process *process);

/* The size of the group whose ranks `own` names, and its rank in its own group. */
uint32_t comm_peer_count(const struct comm *comm, const struct process *own);
uint32_t comm_rank_of(const struct comm *comm, const struct process *own);

/* Who `rank` is in a record that `own` wrote; null if there is no such rank. */
const struct process *comm_peer(const struct comm *comm, const struct process *own, uint32_t rank);

#endif
