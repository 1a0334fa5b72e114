/* Every request that starts is ended once, as what it is, by some thread of its process. */
#include "analysis/check/checker.h"
#include "analysis/memory.h"

#include <inttypes.h>
#include <stdlib.h>

struct request {
    enum event_type start;
    struct place place;
    uint64_t number;
    uint64_t earlier_frees;
    uint64_t earlier_cancels;
    bool may_lack_status; /* MPICH gives none for MPI_Isendrecv */
    uint64_t channel;     /* of a send */
    uint64_t bytes;
    struct wish wish; /* of a receive */
};

static const char *noun_of(enum event_type type)
{
    if (type == EVENT_SEND_STARTED || type == EVENT_SEND_ENDED) {
        return "send";
    }
    return type == EVENT_RECEIVE_STARTED || type == EVENT_RECEIVE_ENDED ? "receive" : "collective";
}

static bool has_later_call(const struct allowance *allowance, uint64_t earlier_calls)
{
    return allowance->calls > earlier_calls && allowance->calls > allowance->used;
}

/* OTF2 has no record for a request that is freed in flight, so each later call of MPI_Request_free
 * may account for one that stays open. Nor does it then tell whether an MPI_Cancel took effect. */
static void judge_unended(struct checker *checker, const struct request *request)
{
    const struct process *process = request->place.location->process;
    struct process_state *state = &checker->processes[process->index];
    if (request->start == EVENT_COLLECTIVE_STARTED ||
        !has_later_call(&state->frees, request->earlier_frees)) {
        MISSING_PARTNER(checker, request->place, "%s request %" PRIu64 " never ends",
                        noun_of(request->start), request->number);
        return;
    }
    state->frees.used++;
    checker->verdict->freed++;
    if (request->start == EVENT_RECEIVE_STARTED) {
        receive_unseen(checker, process, request->wish);
    } else if (has_later_call(&state->cancels, request->earlier_cancels)) {
        state->cancels.used += withdraw_send(checker, request->channel, request->bytes);
    }
}

void check_request_start(struct checker *checker, const struct event *event)
{
    struct request *request = map_ensure(&checker->requests, request_key(event), sizeof *request);
    if (request->place.location != NULL) {
        judge_unended(checker, request);
    }
    const struct process_state *state = &checker->processes[event->location->process->index];
    *request = (struct request){
        .start = event->type,
        .place = place_of(event),
        .number = event->number,
        .earlier_frees = state->frees.calls,
        .earlier_cancels = state->cancels.calls,
        .channel = event->type == EVENT_SEND_STARTED ? check_send(checker, event) : 0,
        .bytes = event->bytes,
        .wish = {.comm = event_attribute(event, ATTRIBUTE_COMMUNICATOR, UNKNOWN),
                 .peer = event_attribute(event, ATTRIBUTE_PEER, UNKNOWN),
                 .tag = event_attribute(event, ATTRIBUTE_TAG, UNKNOWN)},
    };
    request->may_lack_status = event->type == EVENT_RECEIVE_STARTED &&
                               (request->wish.peer < 0 || request->wish.tag < 0) &&
                               is_inside(checker, event, WORDS("isendrecv", "isendrecv_replace"));
}

static bool ends_as_it_started(enum event_type start, enum event_type end)
{
    return (start == EVENT_SEND_STARTED && end == EVENT_SEND_ENDED) ||
           (start == EVENT_RECEIVE_STARTED && end == EVENT_RECEIVE_ENDED) ||
           (start == EVENT_COLLECTIVE_STARTED && end == EVENT_COLLECTIVE_ENDED);
}

/* A receive whose sender is unknown can only be recorded as cancelled. */
static void check_cancellation(struct checker *checker, const struct event *event,
                               const struct request *request)
{
    if (request->may_lack_status) {
        receive_unseen(checker, event->location->process, request->wish);
    } else if (request->channel != 0 && !withdraw_send(checker, request->channel, request->bytes)) {
        MISSING_PARTNER(checker, place_of(event), "cancels a send that was received");
    }
}

void check_request_end(struct checker *checker, const struct event *event)
{
    struct request *request = map_remove(&checker->requests, request_key(event));
    if (request == NULL) {
        problem_unless(checker, may_have_lost_earlier(checker, event->location->process),
                       place_of(event), "request %" PRIu64 " ends without being open",
                       event->number);
    } else if (event->type == EVENT_REQUEST_CANCELLED) {
        check_cancellation(checker, event, request);
    } else if (!ends_as_it_started(request->start, event->type)) {
        PROBLEM(checker, place_of(event), "request %" PRIu64 " started as a %s and ends as a %s",
                event->number, noun_of(request->start), noun_of(event->type));
    }
    if (event->type == EVENT_RECEIVE_ENDED) {
        check_receive(checker, event);
    } else if (event->type == EVENT_COLLECTIVE_ENDED) {
        check_collective(checker, event);
    }
    free(request);
}

void finish_requests(struct checker *checker)
{
    size_t cursor = 0;
    for (const struct request *request; (request = map_next(&checker->requests, &cursor));) {
        judge_unended(checker, request);
    }
    map_free_all(&checker->requests, NULL);
}
