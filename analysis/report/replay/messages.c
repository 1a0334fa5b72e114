/* Late senders and late receivers. */
#include "analysis/channels.h"
#include "analysis/comm.h"
#include "analysis/report/replay/state.h"

#include <stdlib.h>

#define SENDS_SEARCHED 1024

/* A send or a receive. A send may be matched before the call that completes it, or after. */
struct message_end {
    unsigned references;
    const struct track *track;
    uint64_t time;
    struct call *start;
    struct call *completion;
    struct call *receive_start; /* of a send that has been matched */
};

static struct message_end *new_end(const struct replay *replay, const struct track *track,
                                   struct call *start, struct call *completion)
{
    struct message_end *end = malloc(sizeof *end);
    need_memory(end != NULL);
    *end =
        (struct message_end){1, track, replay->now, call_hold(start), call_hold(completion), NULL};
    return end;
}

void message_end_release(struct replay *replay, struct message_end *end)
{
    if (end != NULL && --end->references == 0) {
        call_release(replay, end->start);
        call_release(replay, end->completion);
        call_release(replay, end->receive_start);
        free(end);
    }
}

/* A send that ended before its receive was posted did not need it. */
static void blame_receiver(const struct message_end *send)
{
    const struct call *receive = send->receive_start;
    if (receive != NULL && call_ran_until(send->completion, receive->span.start)) {
        call_blame(send->completion, WAIT_LATE_RECEIVER, receive, receive->span.start);
    }
}

/* A probe just before a non-blocking receive counts if it can have found that message. */
static void blame_sender(const struct call *send, const struct message_end *receive)
{
    call_blame(receive->completion, WAIT_LATE_SENDER, send, send->span.start);
    struct call *prelude = receive->start != NULL ? receive->start->prelude : NULL;
    if (call_ran_until(prelude, send->span.start) && prelude->traits->is_probe) {
        call_blame(prelude, WAIT_LATE_SENDER, send, send->span.start);
    }
}

/* Takes over a reference to each end. */
static void match(struct replay *replay, const struct channel *channel, struct message_end *send,
                  struct message_end *receive, uint64_t bytes)
{
    replay->report->matched_messages++;
    if (send->start != NULL) {
        blame_sender(send->start, receive);
    }
    send->receive_start = call_hold(receive->start);
    blame_receiver(send);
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
            replay->report->early_messages += early > error;
            return receive;
        }
        give_up(replay, receive);
    }
    return NULL;
}

/* Null if the record names no rank of the job. */
static struct channel *channel_of(struct replay *replay, const struct event *event, bool sends)
{
    if (replay->waiting_ends >= MOST_IN_FLIGHT) {
        messages_forget(replay);
    }
    const struct comm *comm = map_get(&replay->definitions->comms, event->object);
    const struct process *own = event->location->process;
    const struct process *peer = comm != NULL ? comm_peer(comm, own, event->peer) : NULL;
    return peer == NULL ? NULL
                        : channel_open(&replay->channels, comm, sends ? own : peer,
                                       sends ? peer : own, event->tag);
}

void message_send(struct replay *replay, struct track *track, const struct event *event,
                  struct request *request)
{
    struct channel *channel = channel_of(replay, event, true);
    if (channel == NULL) {
        return;
    }
    struct call *call = track->call;
    struct volume volume = {1, event->bytes};
    traffic_add(replay, track, ROLE_SENT, event->bytes, call);
    volume_add(&report_comm(replay->report, channel->comm)->messages, volume);
    report_add_flow(replay->report,
                    (struct flow){call != NULL ? call->span.kind : MEMORY_NONE, track->lane.rank,
                                  rank_of(channel->receiver), volume});
    struct message_end *send = new_end(replay, track, call, request == NULL ? call : NULL);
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

void message_send_ends(struct request *request, struct call *call)
{
    request->send->completion = call_hold(call);
    blame_receiver(request->send);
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

void message_receive(struct replay *replay, struct track *track, const struct event *event,
                     struct call *start)
{
    struct channel *channel = channel_of(replay, event, false);
    if (channel == NULL) {
        return;
    }
    traffic_add(replay, track, ROLE_RECEIVED, event->bytes, start);
    struct message_end *receive = new_end(replay, track, start, track->call);
    /* Another tool may give the size of the buffer. */
    bool inexact = replay->report->is_foreign || event_attribute(event, ATTRIBUTE_INEXACT, false);
    struct half send;
    if (channel_take_send(channel, event->bytes, inexact, SENDS_SEARCHED, &send)) {
        replay->waiting_ends--;
        match(replay, channel, send.details, receive, send.bytes);
    } else {
        queue_add(&channel->receives, half_of(event, inexact, receive));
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
