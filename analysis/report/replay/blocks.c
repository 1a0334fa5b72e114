/* Whose bytes go to whom in collectives, as if each rank gave its data straight to those that need
 * them. A rank's block for itself is left out. */
#include "analysis/comm.h"
#include "analysis/report/replay/state.h"

#include <stdlib.h>

/* The matrix of an allreduce grows with the square of its ranks. */
#define MOST_SPREAD_CELLS (1 << 19)

enum direction {
    TO_ALL,
    FROM_ALL,
    TO_HIGHER,
};

/* One rank's equal blocks for many peers. They enter the matrix at the end. */
struct spread {
    const struct comm *comm;
    const struct process *process;
    enum memory_kind kind;
    enum direction direction;
    uint32_t first_peer;
    uint32_t end_peer;
    struct volume each;
};

void block_add(struct track *track, const struct event *event)
{
    struct call *call = track->call;
    if (call != NULL) {
        call->blocks = call->blocks != NULL ? call->blocks : new_zeroed(1, sizeof *call->blocks);
        need_memory(ARRAY_PUSH(&call->blocks->list, (struct block){event->peer, event->bytes}));
    }
}

void blocks_free(struct blocks *blocks)
{
    if (blocks != NULL) {
        free(blocks->list.items);
        free(blocks);
    }
}

static struct flow flow_of(enum memory_kind kind, int from, int to, struct volume volume)
{
    return (struct flow){kind, from, to, volume, volume};
}

static void add_block(struct report *report, enum memory_kind kind, int from, int to,
                      uint64_t bytes)
{
    if (bytes > 0 && from != to && from != NO_RANK && to != NO_RANK) {
        report_add_flow(report, flow_of(kind, from, to, (struct volume){1, bytes}));
    }
}

static void add_spread(struct replay *replay, struct spread wanted, uint64_t bytes)
{
    const struct comm *comm = wanted.comm;
    wanted.end_peer = comm_peer_count(comm, wanted.process);
    wanted.first_peer = wanted.direction == TO_HIGHER ? comm_rank_of(comm, wanted.process) + 1 : 0;
    bool has_own = comm->groups[1] == NULL && wanted.direction != TO_HIGHER;
    uint64_t peers = excess(wanted.end_peer, (uint64_t)wanted.first_peer + has_own);
    if (bytes == 0 || peers == 0) {
        return;
    }
    report_add_flow(replay->report,
                    flow_of(wanted.kind, NO_RANK, NO_RANK, (struct volume){peers, peers * bytes}));
    uint64_t key = key_of(comm->is.id, wanted.process->index, wanted.kind, wanted.direction);
    struct spread *spread = map_ensure(&replay->spreads, key, sizeof *spread);
    wanted.each = (struct volume){spread->each.count + 1, spread->each.bytes + bytes};
    *spread = wanted;
}

/* False if the operation and its two sums do not tell. */
static bool add_regular(struct replay *replay, const struct event *event, struct spread spread)
{
    int own = rank_of(spread.process);
    int root = rank_of(comm_peer(spread.comm, spread.process, event->peer));
    uint64_t received = event->bytes - event->sent;
    switch (event->operation) {
    case OTF2_COLLECTIVE_OP_BCAST:
    case OTF2_COLLECTIVE_OP_SCATTER:
    case OTF2_COLLECTIVE_OP_SCATTERV:
        add_block(replay->report, spread.kind, root, own, received);
        return true;
    case OTF2_COLLECTIVE_OP_GATHER:
    case OTF2_COLLECTIVE_OP_GATHERV:
    case OTF2_COLLECTIVE_OP_REDUCE:
        add_block(replay->report, spread.kind, own, root, event->sent);
        return true;
    case OTF2_COLLECTIVE_OP_ALLTOALL:
        add_spread(replay, spread,
                   event->sent / larger(comm_peer_count(spread.comm, spread.process), 1));
        return true;
    case OTF2_COLLECTIVE_OP_REDUCE_SCATTER:
    case OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK:
        spread.direction = FROM_ALL;
        add_spread(replay, spread, received);
        return true;
    case OTF2_COLLECTIVE_OP_SCAN:
    case OTF2_COLLECTIVE_OP_EXSCAN:
        spread.direction = TO_HIGHER;
        add_spread(replay, spread, event->sent);
        return true;
    case OTF2_COLLECTIVE_OP_ALLGATHER:
    case OTF2_COLLECTIVE_OP_ALLGATHERV:
    case OTF2_COLLECTIVE_OP_ALLREDUCE:
        add_spread(replay, spread, event->sent);
        return true;
    default:
        return event->sent == 0;
    }
}

void blocks_book(struct replay *replay, const struct track *track, const struct event *event,
                 const struct comm *comm, const struct call *start, struct blocks *blocks)
{
    const struct process *own = track->location->process;
    enum memory_kind kind = start != NULL ? start->span.kind : MEMORY_NONE;
    bool counts = track_is_selected(replay, track) && !comm_is_self(comm);
    for (size_t i = 0; blocks != NULL && i < blocks->list.count; i++) {
        struct block *block = &blocks->list.items[i];
        block->peer = rank_of(comm_peer(comm, own, (uint32_t)block->peer));
        add_block(replay->report, kind, rank_of(own), (int)block->peer, counts ? block->bytes : 0);
    }
    if (blocks != NULL || !counts || event->bytes == 0 ||
        event->operation == COLLECTIVE_OP_NEIGHBOURHOOD) {
        return;
    }
    /* Other tools count the sums in other ways, and 0.1.0 gave neighbours' calls these operations.
     */
    bool is_placed =
        !replay->report->is_foreign && (start == NULL || !start->traits->is_among_neighbours) &&
        add_regular(replay, event, (struct spread){comm, own, kind, .direction = TO_ALL});
    replay->report->unplaced_collectives += !is_placed;
}

static int compare_spreads(const void *one, const void *other)
{
    const struct spread *a = one;
    const struct spread *b = other;
    int order = larger_first(b->end_peer, a->end_peer);
    return order != 0 ? order : larger_first(b->comm->is.id, a->comm->is.id);
}

static void enter_in_matrix(struct report *report, const struct spread *spread)
{
    int own = rank_of(spread->process);
    for (uint32_t i = spread->first_peer; i < spread->end_peer; i++) {
        int peer = rank_of(comm_peer(spread->comm, spread->process, i));
        if (peer != own) {
            bool gets = spread->direction == FROM_ALL;
            report_add_to_matrix(
                report, flow_of(spread->kind, gets ? peer : own, gets ? own : peer, spread->each));
        }
    }
}

/* A communicator enters whole or not at all, the smallest first. */
void blocks_finish(struct replay *replay)
{
    struct report *report = replay->report;
    ARRAY_OF(struct spread) all = {0};
    size_t cursor = 0;
    for (const struct spread *spread; (spread = map_next(&replay->spreads, &cursor)) != NULL;) {
        need_memory(ARRAY_PUSH(&all, *spread));
    }
    ARRAY_SORT(&all, compare_spreads);
    size_t most = report->flow_map.count + MOST_SPREAD_CELLS;
    bool has_room = true;
    for (size_t i = 0; i < all.count; i++) {
        const struct spread *spread = &all.items[i];
        if (i == 0 || spread->comm != spread[-1].comm) {
            has_room =
                report->flow_map.count + (uint64_t)spread->end_peer * spread->end_peer <= most;
        }
        if (has_room) {
            enter_in_matrix(report, spread);
        } else {
            report->unplaced_collectives += spread->each.count;
        }
    }
    free(all.items);
    map_free_all(&replay->spreads, NULL);
}
