/* Waits at collectives and fences. The members' nth calls on a communicator belong together. */
#include "analysis/comm.h"
#include "analysis/report/replay/state.h"

#include <stdlib.h>

/* Calls are counted apart where the trace does not tell their order among each other. */
enum series {
    SERIES_BLOCKING,
    SERIES_BY_START,
    SERIES_BY_END,
    SERIES_NEW_HANDLE,
    SERIES_WINDOW,
};

struct member {
    struct call *start;
    struct call *completion;
    uint64_t clock_error;
    bool is_root;
    struct blocks *blocks; /* for its neighbours, or null */
};

/* One collective operation. */
struct meeting {
    OTF2_CollectiveOp operation;
    enum wait_kind kind;
    uint32_t comm_id;
    bool is_confused; /* its members disagree, as they may where calls were left out */
    size_t arrivals;
    ARRAY_OF(struct member) members;
};

static uint64_t next_turn(struct replay *replay, enum series series, uint64_t object, int rank)
{
    uint64_t *turns =
        map_ensure(&replay->series, key_of(series, object, (uint64_t)rank, 0), sizeof *turns);
    return (*turns)++;
}

static struct blocks *take_blocks(struct blocks **holder)
{
    struct blocks *blocks = *holder;
    *holder = NULL;
    return blocks;
}

void collective_start(struct replay *replay, const struct track *track, struct request *request)
{
    request->blocks = track->call != NULL ? take_blocks(&track->call->blocks) : NULL;
    if (track->call != NULL && track->call->comm_id != ABSENT) {
        request->has_turn = true;
        request->turn =
            next_turn(replay, SERIES_BY_START, (uint64_t)track->call->comm_id, track->lane.rank);
    }
}

static bool spreads_from_root(OTF2_CollectiveOp operation)
{
    return operation == OTF2_COLLECTIVE_OP_BCAST || operation == OTF2_COLLECTIVE_OP_SCATTER ||
           operation == OTF2_COLLECTIVE_OP_SCATTERV;
}

static bool needs_everyone(OTF2_CollectiveOp operation, bool is_root)
{
    switch (operation) {
    case OTF2_COLLECTIVE_OP_GATHER:
    case OTF2_COLLECTIVE_OP_GATHERV:
    case OTF2_COLLECTIVE_OP_REDUCE:
        return is_root;
    case OTF2_COLLECTIVE_OP_SCAN:
    case OTF2_COLLECTIVE_OP_EXSCAN:
        return false;
    default:
        return !spreads_from_root(operation);
    }
}

static int compare_arrivals(const void *one, const void *other)
{
    const struct member *a = one;
    const struct member *b = other;
    int order = larger_first(b->start->span.start, a->start->span.start);
    return order != 0 ? order : b->start->share->rank - a->start->share->rank;
}

/* The members are in the order of their arrival. */
static const struct call *last_to_arrive_by(const struct meeting *meeting, uint64_t moment)
{
    size_t low = 0;
    for (size_t high = meeting->members.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (meeting->members.items[middle].start->span.start <= moment) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 ? meeting->members.items[low - 1].start : NULL;
}

/* NO_CALL if its members need only their neighbours, whom a trace of 0.1.0 does not name. */
static struct call_id add_to_history(struct replay *replay, const struct meeting *meeting)
{
    const struct member *last = &meeting->members.items[meeting->members.count - 1];
    if (last->start->traits->is_among_neighbours || !needs_everyone(meeting->operation, true)) {
        return NO_CALL;
    }
    struct past_collective collective = {.last_arrival = last->start->span.start,
                                         .comm_id = meeting->comm_id,
                                         .synchronises = last->start == last->completion &&
                                                         needs_everyone(meeting->operation, false)};
    struct call_id id = history_add_collective(replay->history, collective);
    for (size_t i = 0; i < meeting->members.count; i++) {
        history_add_member(replay->history, meeting->members.items[i].start->id);
    }
    return id;
}

static uint64_t latest_arrival_for(const struct replay *replay, const struct member *member,
                                   uint64_t other_error)
{
    uint64_t left = member->completion->has_ended ? member->completion->span.end : replay->now;
    return left + clock_slack(replay, member->clock_error, other_error);
}

static void blame_late_neighbours(struct replay *replay, const struct meeting *meeting)
{
    struct map by_rank = {0};
    for (size_t i = 0; i < meeting->members.count; i++) {
        struct member *member = &meeting->members.items[i];
        need_memory(map_put(&by_rank, (uint64_t)member->start->share->rank, member));
    }
    for (size_t i = 0; i < meeting->members.count; i++) {
        const struct member *source = &meeting->members.items[i];
        for (size_t k = 0; source->blocks != NULL && k < source->blocks->list.count; k++) {
            const struct member *member =
                map_get(&by_rank, (uint64_t)source->blocks->list.items[k].peer);
            if (member != NULL && member != source && member->completion != NULL &&
                source->start->span.start <=
                    latest_arrival_for(replay, member, source->clock_error)) {
                wait_blame(member->completion, meeting->kind, source->start, source->start);
                history_add_dependency(replay->history, member->completion->id, source->start->id);
            }
        }
    }
    map_clear(&by_rank);
}

static void blame_late_completion(const struct meeting *meeting)
{
    const struct call *last = NULL;
    for (size_t i = 0; i < meeting->members.count; i++) {
        const struct member *member = &meeting->members.items[i];
        const struct call *call = member->completion;
        if (call_returns_to(call, member->start) &&
            (last == NULL || call->span.start > last->span.start)) {
            last = call;
        }
    }
    for (size_t i = 0; last != NULL && i < meeting->members.count; i++) {
        wait_blame_return(meeting->members.items[i].completion, meeting->kind, last);
    }
}

/* Nobody waited for a member that came after they had left. Where they must have, the clocks get
 * the benefit of the doubt. */
static void blame_late_members(struct replay *replay, struct meeting *meeting)
{
    ARRAY_SORT(&meeting->members, compare_arrivals);
    struct call_id all = add_to_history(replay, meeting);
    const struct call *last = meeting->members.items[meeting->members.count - 1].start;
    const struct call *root = NULL;
    uint64_t worst_error = 0;
    for (size_t i = 0; i < meeting->members.count; i++) {
        const struct member *member = &meeting->members.items[i];
        root = member->is_root ? member->start : root;
        worst_error += excess(member->clock_error, worst_error);
    }
    for (size_t i = 0; i < meeting->members.count; i++) {
        const struct member *member = &meeting->members.items[i];
        struct call *waiter = member->completion;
        if (waiter == NULL) {
            continue;
        }
        uint64_t left = waiter->has_ended ? waiter->span.end : replay->now;
        uint64_t latest = latest_arrival_for(replay, member, worst_error);
        const struct call *culprit;
        if (spreads_from_root(meeting->operation) && !member->is_root) {
            culprit = root != NULL && root->span.start <= latest ? root : NULL;
            history_add_dependency(replay->history, waiter->id, call_id_of(culprit));
        } else {
            bool needs_all = needs_everyone(meeting->operation, member->is_root);
            culprit = last_to_arrive_by(meeting, needs_all ? latest : left);
            history_add_dependency(replay->history, waiter->id,
                                   needs_all && culprit == last ? all : NO_CALL);
        }
        if (culprit != NULL && culprit != member->start) {
            wait_blame(waiter, meeting->kind, culprit, culprit);
        }
    }
}

static void close_meeting(struct replay *replay, struct meeting *meeting)
{
    if (!meeting->is_confused && meeting->operation == COLLECTIVE_OP_NEIGHBOURHOOD) {
        blame_late_neighbours(replay, meeting);
    } else if (!meeting->is_confused && meeting->members.count > 0) {
        blame_late_members(replay, meeting);
        blame_late_completion(meeting);
    }
    for (size_t i = 0; i < meeting->members.count; i++) {
        call_release(replay, meeting->members.items[i].start);
        call_release(replay, meeting->members.items[i].completion);
        blocks_free(meeting->members.items[i].blocks);
    }
    replay->waiting_members -= meeting->arrivals;
    free(meeting->members.items);
}

static void join(struct replay *replay, uint64_t key, const struct comm *comm,
                 const struct event *event, struct member member)
{
    size_t size = comm->groups[0]->size + (comm->groups[1] != NULL ? comm->groups[1]->size : 0);
    if (!replay->has_all_partners && must_forget(replay, replay->waiting_members)) {
        collectives_forget(replay);
    }
    struct meeting *meeting = map_ensure(&replay->meetings, key, sizeof *meeting);
    meeting->is_confused |= meeting->arrivals > 0 && meeting->operation != event->operation;
    meeting->operation = event->operation;
    meeting->comm_id = (uint32_t)comm->is.id;
    meeting->kind =
        event->type == EVENT_WINDOW_COLLECTIVE_END && event->operation == OTF2_COLLECTIVE_OP_BARRIER
            ? WAIT_FENCE
            : WAIT_COLLECTIVE;
    if (member.start != NULL) {
        call_hold(member.start);
        call_hold(member.completion);
        need_memory(ARRAY_PUSH(&meeting->members, member));
    }
    replay->waiting_members++;
    if (++meeting->arrivals >= size) {
        close_meeting(replay, meeting);
        free(map_remove(&replay->meetings, key));
    }
}

static enum series series_of(const struct event *event, const struct request *request)
{
    if (request != NULL) {
        return request->has_turn ? SERIES_BY_START : SERIES_BY_END;
    }
    if (event->type == EVENT_WINDOW_COLLECTIVE_END) {
        return SERIES_WINDOW;
    }
    return event->operation == OTF2_COLLECTIVE_OP_CREATE_HANDLE ? SERIES_NEW_HANDLE
                                                                : SERIES_BLOCKING;
}

static const struct comm *comm_of(const struct replay *replay, const struct event *event)
{
    if (event->type != EVENT_WINDOW_COLLECTIVE_END) {
        return map_get(&replay->definitions->comms, event->object);
    }
    const struct window *window = map_get(&replay->definitions->windows, event->object);
    return window != NULL ? window->comm : NULL;
}

void collective_end(struct replay *replay, struct track *track, const struct event *event,
                    struct request *request)
{
    const struct comm *comm = comm_of(replay, event);
    enum series series = series_of(event, request);
    struct call *start = request != NULL ? request->start : track->call;
    if (comm == NULL ||
        (series != SERIES_WINDOW && event->operation == OTF2_COLLECTIVE_OP_DESTROY_HANDLE)) {
        return;
    }
    struct blocks **blocks = request != NULL ? &request->blocks
                             : start != NULL ? &start->blocks
                                             : NULL;
    if (series != SERIES_WINDOW && event->operation != OTF2_COLLECTIVE_OP_CREATE_HANDLE) {
        traffic_add(replay, track, ROLE_COLLECTIVE, event->bytes, start);
        blocks_book(replay, track, event, comm, start, blocks != NULL ? *blocks : NULL);
        if (track_is_selected(replay, track)) {
            volume_add(&report_comm(replay->report, comm)->collectives,
                       (struct volume){1, event->bytes});
        }
        if (track->call != NULL) {
            track->call->leaves_node |= comm_spans_nodes(replay, comm);
        }
    }
    if (comm_is_self(comm) || (start != NULL && start->traits->is_among_subgroup)) {
        return;
    }
    uint64_t turn = request != NULL && request->has_turn
                        ? request->turn
                        : next_turn(replay, series, event->object, track->lane.rank);
    const struct process *own = track->location->process;
    bool is_root =
        event->peer == OTF2_COLLECTIVE_ROOT_SELF || comm_peer(comm, own, event->peer) == own;
    bool keeps_blocks = start != NULL && event->operation == COLLECTIVE_OP_NEIGHBOURHOOD;
    join(replay, key_of(series, event->object, turn, 0), comm, event,
         (struct member){start, track->call, track->clock_error, is_root,
                         keeps_blocks ? take_blocks(blocks) : NULL});
}

void collectives_forget(struct replay *replay)
{
    size_t cursor = 0;
    for (struct meeting *meeting; (meeting = map_next(&replay->meetings, &cursor)) != NULL;) {
        close_meeting(replay, meeting);
    }
    map_free_all(&replay->meetings, NULL);
}
