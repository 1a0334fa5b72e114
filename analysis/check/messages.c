/* Every send is received, with its size, and not before it was sent. */
#include "analysis/channels.h"
#include "analysis/check/checker.h"
#include "analysis/comm.h"

#include <inttypes.h>
#include <stdio.h>

static struct channel *open_channel(struct checker *checker, const struct event *event, bool sends)
{
    const struct comm *comm = comm_of(checker, event);
    if (comm == NULL) {
        return NULL;
    }
    const struct process *own = event->location->process;
    const struct process *peer = comm_peer(comm, own, event->peer);
    if (peer == NULL) {
        PROBLEM(checker, place_of(event), "%s has no rank %d",
                label_of("communicator", &comm->is).text, (int32_t)event->peer);
        return NULL;
    }
    return channel_open(&checker->channels, comm, sends ? own : peer, sends ? peer : own,
                        event->tag);
}

struct envelope {
    char text[4 * sizeof(struct label)];
};

static struct envelope envelope_of(const struct channel *channel)
{
    struct envelope envelope;
    snprintf(envelope.text, sizeof envelope.text, "from %s to %s with tag %u on %s",
             label_of_process(channel->sender).text, label_of_process(channel->receiver).text,
             channel->tag, label_of("communicator", &channel->comm->is).text);
    return envelope;
}

uint64_t check_send(struct checker *checker, const struct event *event)
{
    struct channel *channel = open_channel(checker, event, true);
    if (channel == NULL) {
        return 0;
    }
    uint64_t key = channel->key;
    struct half receive;
    if (!channel_take_receive(channel, event->bytes, &receive)) {
        queue_add(&channel->sends, half_of(event, false, NULL));
        return key;
    }
    checker->verdict->messages++;
    double early = (double)(int64_t)(event->time - receive.place.time);
    double clock_error = event->location->clock_error + receive.place.location->clock_error;
    if (early > clock_error) {
        bool has_drifted = checker->may_drift && clock_error > 0;
        problem_unless(checker, has_drifted || may_have_lost_earlier(checker, channel->sender),
                       receive.place, "the message %s is received %.9f s before it is sent",
                       envelope_of(channel).text,
                       early / (double)checker->definitions->ticks_per_second);
    }
    channel_close_if_idle(&checker->channels, channel);
    return key;
}

void check_receive(struct checker *checker, const struct event *event)
{
    struct channel *channel = open_channel(checker, event, false);
    if (channel == NULL) {
        return;
    }
    bool inexact = event_attribute(event, ATTRIBUTE_INEXACT, false);
    checker->verdict->inexact += inexact;
    if (channel_take_send(channel, event->bytes, inexact, SIZE_MAX, &(struct half){0})) {
        checker->verdict->messages++;
    } else {
        queue_add(&channel->receives, half_of(event, inexact, NULL));
    }
    channel_close_if_idle(&checker->channels, channel);
}

void withdraw_send(struct checker *checker, uint64_t key, uint64_t bytes, struct place place)
{
    struct channel *channel = map_get(&checker->channels, key);
    struct half send;
    if (channel != NULL && queue_take_sized(&channel->sends, bytes, SIZE_MAX, &send)) {
        channel_close_if_idle(&checker->channels, channel);
    } else if (key != 0) {
        MISSING_PARTNER(checker, place, "cancels a send that was received");
    }
}

static bool fits(const struct channel *channel, struct wish wish)
{
    return (wish.comm < 0 || (uint64_t)wish.comm == channel->comm->is.id) &&
           (wish.tag < 0 || wish.tag == channel->tag) &&
           (wish.peer < 0 ||
            comm_peer(channel->comm, channel->receiver, (uint32_t)wish.peer) == channel->sender);
}

void receive_unseen(struct checker *checker, const struct process *receiver, struct wish wish)
{
    size_t cursor = 0;
    for (struct channel *channel; (channel = map_next(&checker->channels, &cursor)) != NULL;) {
        if (channel->receiver == receiver && queue_length(&channel->sends) > 0 &&
            fits(channel, wish)) {
            queue_take_oldest(&channel->sends);
            return;
        }
    }
}

static void report_leftovers(struct checker *checker, struct channel *channel)
{
    struct envelope envelope = envelope_of(channel);
    while (queue_length(&channel->receives) > 0) {
        struct half receive = queue_take_oldest(&channel->receives);
        if (queue_length(&channel->sends) > 0) {
            struct half send = queue_take_oldest(&channel->sends);
            MISSING_PARTNER(checker, receive.place,
                            "the message %s is sent with %" PRIu64
                            " bytes and received with %" PRIu64,
                            envelope.text, send.bytes, receive.bytes);
        } else {
            MISSING_PARTNER(checker, receive.place, "the message %s is received but never sent",
                            envelope.text);
        }
    }
    while (queue_length(&channel->sends) > 0) {
        MISSING_PARTNER(checker, queue_take_oldest(&channel->sends).place,
                        "the message %s is sent but never received", envelope.text);
    }
}

void finish_messages(struct checker *checker)
{
    size_t cursor = 0;
    for (struct channel *channel; (channel = map_next(&checker->channels, &cursor)) != NULL;) {
        report_leftovers(checker, channel);
    }
    channels_free(&checker->channels);
}
