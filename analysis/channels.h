/* Pairs sends with receives.
 *
 * Threads, matched probes and the order of waits all hide which of several messages with one
 * envelope a receive got. So a receive takes the oldest such message of its own size. */
#ifndef ANALYSIS_CHANNELS_H
#define ANALYSIS_CHANNELS_H

#include "analysis/events.h"

/* One end of a message that waits for the other. */
struct half {
    struct place place;
    uint64_t bytes;
    bool inexact;
    void *details; /* the caller's */
};

struct queue {
    ARRAY_OF(struct half) halves;
    size_t first;
};

/* The messages of one envelope. It exists only while some are waiting. */
struct channel {
    uint64_t key; /* in the map of channels */
    const struct comm *comm;
    const struct process *sender;
    const struct process *receiver;
    uint32_t tag;
    int64_t guesses; /* see channel_take_send */
    struct queue sends;
    struct queue receives;
};

static inline struct half half_of(const struct event *event, bool inexact, void *details)
{
    return (struct half){place_of(event), event->bytes, inexact, details};
}

size_t queue_length(const struct queue *queue);
void queue_add(struct queue *queue, struct half half);
struct half queue_take_oldest(struct queue *queue);
/* Takes the oldest that may have that size, if it is among the first `limit`. */
bool queue_take_sized(struct queue *queue, uint64_t bytes, size_t limit, struct half *taken);

struct channel *channel_open(struct map *channels, const struct comm *comm,
                             const struct process *sender, const struct process *receiver,
                             uint32_t tag);
void channel_close_if_idle(struct map *channels, struct channel *channel);
void channels_free(struct map *channels);

/* For a receive: its send, if that is among the first `limit`. */
bool channel_take_send(struct channel *channel, uint64_t bytes, bool inexact, size_t limit,
                       struct half *send);
/* For a send: its receive, if that seems to have come first. */
bool channel_take_receive(struct channel *channel, uint64_t bytes, struct half *receive);

#endif
