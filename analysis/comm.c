#include "analysis/comm.h"

static bool group_has(const struct group *group, const struct process *process)
{
    return group != NULL && map_get(&group->positions, process->is.id) != NULL;
}

bool comm_is_self(const struct comm *comm)
{
    return comm->groups[0]->type == OTF2_GROUP_TYPE_COMM_SELF;
}

bool comm_has(const struct comm *comm, const struct process *process)
{
    return comm_is_self(comm) || group_has(comm->groups[0], process) ||
           group_has(comm->groups[1], process);
}

static const struct group *peers_of(const struct comm *comm, const struct process *own)
{
    return comm->groups[comm->groups[1] != NULL && group_has(comm->groups[0], own)];
}

uint32_t comm_peer_count(const struct comm *comm, const struct process *own)
{
    return peers_of(comm, own)->size;
}

uint32_t comm_rank_of(const struct comm *comm, const struct process *own)
{
    const struct process **entry = map_get(&comm->groups[0]->positions, own->is.id);
    return entry != NULL ? (uint32_t)(entry - comm->groups[0]->members) : 0;
}

const struct process *comm_peer(const struct comm *comm, const struct process *own, uint32_t rank)
{
    if (comm_is_self(comm)) {
        return rank == 0 ? own : NULL;
    }
    const struct group *peers = peers_of(comm, own);
    if (peers->events_use_job_ranks) {
        peers = peers->all;
    }
    return peers != NULL && rank < peers->size ? peers->members[rank] : NULL;
}
