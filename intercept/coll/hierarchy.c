#include "intercept/coll/hierarchy.h"

#include "common/log.h"
#include "common/settings.h"
#include "intercept/core/layer.h"
#include "intercept/node/node.h"

#include <stdlib.h>

/* What each rank tells the others. */
struct place {
    int first_member;
    int member;
    int member_count;
    struct rail_address address;
};

bool hierarchies_are_on;

/* The ranks of a node all have the same count, so a job on one node sends nothing here. */
void hierarchies_start(const char *obstacle)
{
    hierarchies_are_on = layer.staging && layer.size > 1 && layer.local_count < layer.size &&
                         !holds_for_any(layer.comm, obstacle != NULL || !settings.short_cuts);
}

static void take_down(struct hierarchy *hierarchy)
{
    channel_leave(&hierarchy->channel);
    free(hierarchy->blocks[SENDS]);
    free(hierarchy->node_of);
    free(hierarchy->rail.addresses);
    rail_address_give(hierarchy->address);
}

static void release(struct comm_part *part)
{
    struct hierarchy *hierarchy = (struct hierarchy *)part;
    if (hierarchy->state == HIERARCHY_BUILT) {
        take_down(hierarchy);
    }
    free(hierarchy);
}

struct hierarchy *hierarchy_of(struct comm *comm)
{
    struct hierarchy *hierarchy = (struct hierarchy *)comm->hierarchy;
    if (hierarchy == NULL && (hierarchy = calloc(1, sizeof *hierarchy)) != NULL) {
        hierarchy->part.release = release;
        comm->hierarchy = &hierarchy->part;
    }
    return hierarchy;
}

/* A rank that shares no channels is a node to itself, and more ranks than a channel takes are
 * several nodes. */
static bool join_members(struct hierarchy *hierarchy, const struct comm *comm)
{
    int own = -1;
    int count = 0;
    for (int rank = 0; rank < comm->size && (own < 0 || count < MOST_CHANNEL_RANKS); rank++) {
        int local = node.has_channels ? comm_local_rank(comm, rank) : -1;
        if (local >= 0 || rank == comm->rank) {
            count %= MOST_CHANNEL_RANKS;
            own = rank == comm->rank ? count : own;
            hierarchy->members[count] = rank;
            hierarchy->local_ranks[count++] = (int16_t)local;
        }
    }
    uint64_t key = hash_number(comm->key, (uint64_t)hierarchy->members[0]);
    return channel_join(&hierarchy->channel, key, own, count) &&
           (count == 1 || channel_map(&hierarchy->channel));
}

/* The nodes are numbered in the order of their first members. */
static void find_nodes(struct hierarchy *hierarchy, const struct comm *comm,
                       const struct place *places)
{
    int *node_of = hierarchy->node_of;
    struct rail *rail = &hierarchy->rail;
    hierarchy->rails = MOST_CHANNEL_RANKS;
    for (int rank = 0; rank < comm->size; rank++) {
        const struct place *place = &places[rank];
        node_of[rank] = place->member == 0 ? rail->size++ : node_of[place->first_member];
        hierarchy->rails = (int)smaller((uint64_t)hierarchy->rails, (uint64_t)place->member_count);
        if (place->member == hierarchy->channel.rank) {
            rail->addresses[node_of[rank]] = place->address;
        }
    }
    rail->rank = node_of[comm->rank];
}

/* There is no later try, which would change the bits of reductions from one call to the next. */
void hierarchy_build(struct hierarchy *hierarchy, const struct comm *comm)
{
    size_t ranks = (size_t)comm->size;
    size_t blocks = smaller(ranks, MOST_BLOCKS);
    struct place *places = calloc(ranks, sizeof *places);
    hierarchy->node_of = calloc(ranks, sizeof *hierarchy->node_of);
    hierarchy->rail.addresses = calloc(ranks, sizeof *hierarchy->rail.addresses);
    hierarchy->blocks[SENDS] = calloc(2 * blocks, sizeof(struct exchange_block));
    hierarchy->address = rail_address_take();
    bool is_ready = join_members(hierarchy, comm) && places != NULL && hierarchy->node_of != NULL &&
                    hierarchy->rail.addresses != NULL && hierarchy->blocks[SENDS] != NULL &&
                    hierarchy->address.tag != 0;
    struct place own = {hierarchy->members[0], hierarchy->channel.rank, hierarchy->channel.size,
                        hierarchy->address};
    if (!holds_for_any(comm->handle, !is_ready) && is_ready &&
        !holds_for_any(comm->handle, pmpi.Allgather(&own, sizeof own, MPI_BYTE, places, sizeof own,
                                                    MPI_BYTE, comm->handle) != MPI_SUCCESS)) {
        find_nodes(hierarchy, comm, places);
        hierarchy->blocks[RECEIVES] = hierarchy->blocks[SENDS] + blocks;
        hierarchy->state = HIERARCHY_BUILT;
    } else {
        take_down(hierarchy);
        hierarchy->state = HIERARCHY_LACKING;
        if (comm->rank == 0) {
            LOG_WARNING_ONCE("the collectives of a communicator that spans nodes are staged, since "
                             "one of its ranks is out of memory, channels or tags");
        }
    }
    free(places);
}
