#include "analysis/channels.h"

#include "analysis/memory.h"

#include <stdlib.h>
#include <string.h>

/* Bounds the search for a receive that came before its send, which only a broken trace has. */
#define EARLY_RECEIVES_SEARCHED 1024

size_t queue_length(const struct queue *queue)
{
    return queue->halves.count - queue->first;
}

void queue_add(struct queue *queue, struct half half)
{
    need_memory(ARRAY_PUSH(&queue->halves, half));
}

static struct half take_at(struct queue *queue, size_t position)
{
    struct half *items = queue->halves.items;
    struct half taken = items[queue->first + position];
    memmove(&items[queue->first + 1], &items[queue->first], position * sizeof *items);
    if (++queue->first > queue_length(queue)) {
        queue->halves.count = queue_length(queue);
        memmove(items, &items[queue->first], queue->halves.count * sizeof *items);
        queue->first = 0;
    }
    return taken;
}

struct half queue_take_oldest(struct queue *queue)
{
    return take_at(queue, 0);
}

bool queue_take_sized(struct queue *queue, uint64_t bytes, size_t limit, struct half *taken)
{
    for (size_t i = 0; i < queue_length(queue) && i < limit; i++) {
        const struct half *half = &queue->halves.items[queue->first + i];
        if (half->bytes == bytes || half->inexact) {
            *taken = take_at(queue, i);
            return true;
        }
    }
    return false;
}

struct channel *channel_open(struct map *channels, const struct comm *comm,
                             const struct process *sender, const struct process *receiver,
                             uint32_t tag)
{
    uint64_t key = key_of(comm->is.id, sender->index, receiver->index, tag);
    struct channel *channel = map_ensure(channels, key, sizeof *channel);
    channel->key = key;
    channel->comm = comm;
    channel->sender = sender;
    channel->receiver = receiver;
    channel->tag = tag;
    return channel;
}

static void release_channel(void *value)
{
    struct channel *channel = value;
    free(channel->sends.halves.items);
    free(channel->receives.halves.items);
}

void channel_close_if_idle(struct map *channels, struct channel *channel)
{
    if (queue_length(&channel->sends) == 0 && queue_length(&channel->receives) == 0) {
        release_channel(channel);
        free(map_remove(channels, channel->key));
    }
}

void channels_free(struct map *channels)
{
    map_free_all(channels, release_channel);
}

/* An inexact receive was truncated, or the MPI did not tell its size. It is given the oldest
 * message; should that be wrong, the message's true receive gets another in exchange. That is a
 * guess again, so sizes on the envelope are not compared until its queue is empty. */
bool channel_take_send(struct channel *channel, uint64_t bytes, bool inexact, size_t limit,
                       struct half *send)
{
    if (!inexact && queue_take_sized(&channel->sends, bytes, limit, send)) {
        return true;
    }
    if (queue_length(&channel->sends) == 0 || (!inexact && channel->guesses == 0)) {
        return false;
    }
    channel->guesses += inexact;
    *send = queue_take_oldest(&channel->sends);
    return true;
}

bool channel_take_receive(struct channel *channel, uint64_t bytes, struct half *receive)
{
    return queue_take_sized(&channel->receives, bytes, EARLY_RECEIVES_SEARCHED, receive);
}
