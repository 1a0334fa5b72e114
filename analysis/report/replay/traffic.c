/* Bytes by memory kind, path and call site. */
#include "analysis/comm.h"
#include "analysis/report/replay/state.h"

static void book(struct report *report, struct movement movement, struct call *current)
{
    struct call *origin = movement.origin;
    enum memory_kind kind = origin != NULL ? origin->span.kind : MEMORY_NONE;
    enum path path = origin != NULL ? origin->span.path : PATH_NONE;
    if (current != NULL) {
        /* A receive learns only at its end whether the sender took a short cut. */
        if (movement.role == ROLE_RECEIVED && path_is_staged(path) &&
            path_is_staged(current->span.path)) {
            path = current->span.path;
        }
        current->is_staged |= path_is_staged(path);
        current->moves_much |= movement.bytes >= EAGER_BYTES || movement.role == ROLE_COLLECTIVE;
        current->span.bytes += movement.bytes;
    }
    if (origin != NULL) {
        origin->share->costs.bytes += movement.bytes;
    }
    volume_add(&report->traffic[kind][path][movement.role], (struct volume){1, movement.bytes});
}

void traffic_add(struct replay *replay, struct track *track, enum role role, uint64_t bytes,
                 struct call *origin)
{
    if (track->call == NULL) {
        book(replay->report, (struct movement){role, bytes, origin}, NULL);
    } else {
        struct movement movement = {role, bytes, call_hold(origin)};
        need_memory(ARRAY_PUSH(&track->movements, movement));
    }
}

void traffic_book(struct replay *replay, struct track *track, size_t first_movement)
{
    for (size_t i = first_movement; i < track->movements.count; i++) {
        book(replay->report, track->movements.items[i], track->call);
        call_release(replay, track->movements.items[i].origin);
    }
    track->movements.count = first_movement;
}

void traffic_add_access(struct replay *replay, struct track *track, const struct event *event)
{
    /* Score-P writes the host's side of a GPU copy as an access too. */
    const struct window *window = map_get(&replay->definitions->windows, event->object);
    if (window == NULL || window->comm->groups[0]->paradigm != OTF2_PARADIGM_MPI) {
        return;
    }
    int origin = track->lane.rank;
    int target = rank_of(comm_peer(window->comm, track->location->process, event->peer));
    struct volume volume = {1, event->bytes};
    traffic_add(replay, track, ROLE_ONE_SIDED, event->bytes, track->call);
    volume_add(&report_comm(replay->report, window->comm)->messages, volume);
    report_add_flow(replay->report,
                    (struct flow){track->call != NULL ? track->call->span.kind : MEMORY_NONE,
                                  event->is_get ? target : origin, event->is_get ? origin : target,
                                  volume});
}
