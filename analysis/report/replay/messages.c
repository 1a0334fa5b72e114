/* Late senders and late receivers. */
#include "analysis/comm.h"
#include "analysis/report/replay/state.h"

#include <stdlib.h>

#define SENDS_SEARCHED 1024

/* A send or a receive. A send may be matched before the call that completes it, or after. */
struct message_end {
    unsigned references;
    const struct track *track;
    uint64_t time;
    bool is_small; /* a send that could be eager */
    struct call *start;
    struct call *completion;
    struct call *receive_start; /* these two of a send that has been matched */
    struct call *receive_completion;
};

static struct message_end *new_end(const struct replay *replay, const struct track *track,
                                   struct call *start, struct call *completion)
{
    struct message_end *end = malloc(sizeof *end);
    need_memory(end != NULL);
    *end = (struct message_end){1, track, replay->now, .start = call_hold(start),
                                .completion = call_hold(completion)};
    return end;
}

void message_end_release(struct replay *replay, struct message_end *end)
{
    if (end != NULL && --end->references == 0) {
        call_release(replay, end->start);
        call_release(replay, end->completion);
        call_release(replay, end->receive_start);
        call_release(replay, end->receive_completion);
        free(end);
    }
}

/* A send that ended before its receive was posted did not need it, and a buffered one never does.
 */
static void blame_receiver(struct replay *replay, const struct message_end *send)
{
    const struct call *receive = send->receive_start;
    enum send_mode mode = send->start != NULL ? send->start->traits->send_mode : SEND_STANDARD;
    if (receive != NULL && mode != SEND_BUFFERED &&
        call_ran_until(send->completion, receive->span.start)) {
        bool may_be_eager = send->is_small && mode == SEND_STANDARD;
        wait_blame_receiver(send->completion, receive, send->time, may_be_eager);
        history_add_dependency(replay->history, send->completion->id,
                               may_be_eager ? NO_CALL : receive->id);
    }
}

/* A message that is too large to be eager may need both ranks inside MPI. */
static void blame_late_return(const struct message_end *send)
{
    struct call *sender = send->completion;
    struct call *receiver = send->receive_completion;
    if (send->is_small || send->start == NULL || send->start->traits->send_mode == SEND_BUFFERED) {
        return;
    }
    if (call_returns_to(sender, send->start)) {
        wait_blame_return(receiver, WAIT_LATE_SENDER, sender);
    }
    if (call_returns_to(receiver, send->receive_start)) {
        wait_blame_return(sender, WAIT_LATE_RECEIVER, receiver);
    }
}

/* A probe just before a non-blocking receive counts if it can have found that message. */
static void blame_sender(struct replay *replay, const struct call *send,
                         const struct message_end *receive)
{
    wait_blame(receive->completion, WAIT_LATE_SENDER, send, send);
    history_add_dependency(replay->history, call_id_of(receive->completion), send->id);
    struct call *prelude = receive->start != NULL ? receive->start->prelude : NULL;
    if (call_ran_until(prelude, send->span.start) && prelude->traits->is_probe) {
        wait_blame(prelude, WAIT_LATE_SENDER, send, send);
    }
}

/* Takes over a reference to each end. */
static void match(struct replay *replay, const struct channel *channel, struct message_end *send,
                  struct message_end *receive, uint64_t bytes)
{
    replay->report->matched_messages++;
    replay->report->early_messages +=
        excess(send->time, receive->time) > send->track->clock_error + receive->track->clock_error;
    if (send->start != NULL) {
        blame_sender(replay, send->start, receive);
    }
    send->receive_start = call_hold(receive->start);
    send->receive_completion = send->is_small ? NULL : call_hold(receive->completion);
    blame_receiver(replay, send);
    blame_late_return(send);
    views_add_arrow(replay->views,
                    &(struct arrow){&send->track->lane, &receive->track->lane, send->time,
                                    receive->time, bytes, channel->tag, channel->comm});
    message_end_release(replay, send);
    message_end_release(replay, receive);
}

static void give_up(struct replay *replay, struct message_end *end)
{
    replay->report->unmatched_ends++;
    message_end_release(replay, end);
}

/* A receive that ended before this send, by more than the clocks explain, had another sender. */
static struct message_end *take_early_receive(struct replay *replay, struct channel *channel,
                                              const struct track *sender, uint64_t bytes)
{
    for (struct half half; channel_take_receive(channel, bytes, &half);) {
        struct message_end *receive = half.details;
        uint64_t early = replay->now - receive->time;
        uint64_t error = sender->clock_error + receive->track->clock_error;
        uint64_t slack = clock_slack(replay, sender->clock_error, receive->track->clock_error);
        replay->waiting_ends--;
        if (early <= (replay->has_forgotten_messages ? error : slack)) {
            return receive;
        }
        give_up(replay, receive);
    }
    return NULL;
}

/* Even in a whole trace, a freed receive whose end comes late may hold back any number. */
static void keep_memory_bounded(struct replay *replay)
{
    if (replay->waiting_ends >= replay->most_in_flight) {
        postings_release_held(replay);
        if (!replay->has_all_partners && must_forget(replay, replay->waiting_ends)) {
            messages_forget(replay);
        }
    }
}

/* Null if the record names no rank of the job. */
static const struct process *peer_of(const struct replay *replay, const struct event *event,
                                     const struct comm **comm)
{
    *comm = map_get(&replay->definitions->comms, event->object);
    return *comm != NULL ? comm_peer(*comm, event->location->process, event->peer) : NULL;
}

void message_send(struct replay *replay, struct track *track, const struct event *event,
                  struct request *request)
{
    const struct comm *comm;
    const struct process *receiver = peer_of(replay, event, &comm);
    if (receiver == NULL) {
        return;
    }
    keep_memory_bounded(replay);
    struct channel *channel =
        channel_open(&replay->channels, comm, event->location->process, receiver, event->tag);
    struct call *call = track->call;
    traffic_add_transfer(replay, track, ROLE_SENT, event, comm, receiver);
    struct message_end *send = new_end(replay, track, call, request == NULL ? call : NULL);
    send->is_small = event->bytes < EAGER_BYTES;
    if (request != NULL) {
        send->references++;
        request->send = send;
        request->channel = channel->key;
        request->bytes = event->bytes;
    }
    struct message_end *receive = take_early_receive(replay, channel, track, event->bytes);
    if (receive != NULL) {
        match(replay, channel, send, receive, event->bytes);
    } else {
        queue_add(&channel->sends, half_of(event, false, send));
        replay->waiting_ends++;
    }
    channel_close_if_idle(&replay->channels, channel);
}

void message_send_ends(struct replay *replay, struct request *request, struct call *call)
{
    if (call != NULL) {
        call->moves_much |= !request->send->is_small;
    }
    request->send->completion = call_hold(call);
    blame_receiver(replay, request->send);
    blame_late_return(request->send);
}

void message_withdraw(struct replay *replay, const struct request *request)
{
    struct channel *channel = map_get(&replay->channels, request->channel);
    struct half half;
    if (channel != NULL && queue_take_sized(&channel->sends, request->bytes, SIZE_MAX, &half)) {
        replay->waiting_ends--;
        message_end_release(replay, half.details);
        channel_close_if_idle(&replay->channels, channel);
    }
}

/* 0 for a message that a probe has already taken out of the order. */
static uint64_t order_of(const struct request *request, const struct call *start)
{
    if (request != NULL) {
        return request->posting != NULL ? posting_order(request->posting) : 0;
    }
    return start != NULL && !start->traits->receives_probed ? start->order : 0;
}

void message_receive(struct replay *replay, struct track *track, const struct event *event,
                     const struct request *request, struct call *waiter)
{
    const struct comm *comm;
    const struct process *sender = peer_of(replay, event, &comm);
    if (sender == NULL) {
        return;
    }
    keep_memory_bounded(replay);
    struct call *start = request != NULL ? request->start : track->call;
    traffic_add(replay, track, ROLE_RECEIVED, event->bytes, start);
    if (track->call != NULL) {
        track->call->leaves_node |= peer_is_off_node(replay, track, sender);
    }
    /* Another tool may give the size of the buffer. */
    bool inexact = replay->report->is_foreign || event_attribute(event, ATTRIBUTE_INEXACT, false);
    struct arrival arrival = {
        .envelope = {event->location->process, event->object, event->peer, event->tag},
        .comm = comm,
        .sender = sender,
        .order = order_of(request, start),
        .half = half_of(event, inexact, new_end(replay, track, start, waiter)),
    };
    postings_admit(replay, &arrival);
}

void message_pair(struct replay *replay, const struct arrival *arrival)
{
    struct channel *channel = channel_open(&replay->channels, arrival->comm, arrival->sender,
                                           arrival->envelope.receiver, arrival->envelope.tag);
    const struct half *receive = &arrival->half;
    struct half send;
    if (channel_take_send(channel, receive->bytes, receive->inexact, SENDS_SEARCHED, &send)) {
        replay->waiting_ends--;
        match(replay, channel, send.details, receive->details, send.bytes);
    } else {
        queue_add(&channel->receives, *receive);
        replay->waiting_ends++;
    }
    channel_close_if_idle(&replay->channels, channel);
}

void messages_forget(struct replay *replay)
{
    size_t cursor = 0;
    for (struct channel *channel; (channel = map_next(&replay->channels, &cursor)) != NULL;) {
        while (queue_length(&channel->sends) > 0) {
            give_up(replay, queue_take_oldest(&channel->sends).details);
        }
        while (queue_length(&channel->receives) > 0) {
            give_up(replay, queue_take_oldest(&channel->receives).details);
        }
    }
    channels_free(&replay->channels);
    replay->waiting_ends = 0;
    replay->has_forgotten_messages = true;
}
