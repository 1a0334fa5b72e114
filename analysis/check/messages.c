/* Every send is received, with its size, and not before it was sent. */
#include "analysis/channels.h"
#include "analysis/check/checker.h"
#include "analysis/comm.h"
#include "common/smaller.h"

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

bool withdraw_send(struct checker *checker, uint64_t key, uint64_t bytes)
{
    struct channel *channel = map_get(&checker->channels, key);
    if (channel == NULL || !queue_take_sized(&channel->sends, bytes, SIZE_MAX, &(struct half){0})) {
        return false;
    }
    channel_close_if_idle(&checker->channels, channel);
    return true;
}

/* Any part but the receiver may be UNKNOWN. */
static uint64_t unseen_key(const struct process *receiver, int64_t comm, int64_t sender,
                           int64_t tag)
{
    return key_of(receiver->index, (uint64_t)comm, (uint64_t)sender, (uint64_t)tag);
}

void receive_unseen(struct checker *checker, const struct process *receiver, struct wish wish)
{
    const struct comm *comm = map_get(&checker->definitions->comms, (uint64_t)wish.comm);
    const struct process *sender =
        comm != NULL && wish.peer >= 0 ? comm_peer(comm, receiver, (uint32_t)wish.peer) : NULL;
    uint64_t key = unseen_key(receiver, comm != NULL ? wish.comm : UNKNOWN,
                              sender != NULL ? (int64_t)sender->index : UNKNOWN,
                              wish.tag >= 0 ? wish.tag : UNKNOWN);
    ++*(uint64_t *)map_ensure(&checker->unseen_receives, key, sizeof(uint64_t));
    checker->processes[receiver->index].unseen_wildcard_receives += !sender || wish.tag < 0;
}

/* The bits of `wildcards` stand for the communicator, the sender and the tag. */
static uint64_t count_unseen(const struct checker *checker, const struct channel *channel,
                             unsigned wildcards)
{
    const uint64_t *count = map_get(
        &checker->unseen_receives,
        unseen_key(channel->receiver, wildcards & 4 ? UNKNOWN : (int64_t)channel->comm->is.id,
                   wildcards & 2 ? UNKNOWN : (int64_t)channel->sender->index,
                   wildcards & 1 ? UNKNOWN : (int64_t)channel->tag));
    return count != NULL ? *count : 0;
}

/* Nothing tells which message a receive with wildcards took, so only their number is held to. */
static void give_to_unseen_receives(struct checker *checker, struct channel *channel)
{
    uint64_t sends = queue_length(&channel->sends);
    uint64_t exact = smaller(sends, count_unseen(checker, channel, 0));
    uint64_t fitting = 0;
    for (unsigned wildcards = 1; wildcards < 8; wildcards++) {
        fitting += count_unseen(checker, channel, wildcards);
    }
    uint64_t *left = &checker->processes[channel->receiver->index].unseen_wildcard_receives;
    uint64_t others = smaller(sends - exact, smaller(fitting, *left));
    *left -= others;
    for (uint64_t i = 0; i < exact + others; i++) {
        queue_take_oldest(&channel->sends);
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
        give_to_unseen_receives(checker, channel);
        report_leftovers(checker, channel);
    }
    map_free_all(&checker->unseen_receives, NULL);
    channels_free(&checker->channels);
}
