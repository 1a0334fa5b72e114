/* Streams an archive's events in the order of time. Memory does not grow with their number. */
#ifndef ANALYSIS_EVENTS_H
#define ANALYSIS_EVENTS_H

#include "analysis/archive.h"
#include "analysis/memory.h"

enum event_type {
    EVENT_ENTER,
    EVENT_LEAVE,
    EVENT_SEND,
    EVENT_SEND_STARTED,
    EVENT_SEND_ENDED,
    EVENT_RECEIVE,
    EVENT_RECEIVE_STARTED,
    EVENT_RECEIVE_ENDED,
    EVENT_REQUEST_CANCELLED,
    EVENT_COLLECTIVE_BEGIN, /* of a communicator or a window */
    EVENT_COLLECTIVE_END,
    EVENT_COLLECTIVE_STARTED,
    EVENT_COLLECTIVE_ENDED,
    EVENT_BLOCK, /* what the collective that begins next gives one peer */
    EVENT_WINDOW_CREATED,
    EVENT_WINDOW_DESTROYED,
    EVENT_WINDOW_COLLECTIVE_END,
    EVENT_WINDOW_SYNC,
    EVENT_LOCK_REQUESTED,
    EVENT_LOCK_ACQUIRED,
    EVENT_LOCK_RELEASED,
    EVENT_ACCESS, /* put, get or atomic */
    EVENT_ACCESS_ENDED,
    EVENT_ACCESS_ENDED_REMOTELY,
};

/* Those of docs/trace-format.md that are read. Each is an integer or the id of a definition. */
enum attribute {
    ATTRIBUTE_CALL_SITE,
    ATTRIBUTE_MEMORY_KIND,
    ATTRIBUTE_BYTES,
    ATTRIBUTE_PEER,
    ATTRIBUTE_TAG,
    ATTRIBUTE_COMMUNICATOR,
    ATTRIBUTE_PATH,
    ATTRIBUTE_POLLING_TIME,
    ATTRIBUTE_UNFINISHED,
    ATTRIBUTE_UNFINISHED_GPU_WORK,
    ATTRIBUTE_CUDA_ERROR,
    ATTRIBUTE_INEXACT,
    ATTRIBUTE_COUNT
};

/* OTF2 has no such operation. */
#define COLLECTIVE_OP_NEIGHBOURHOOD UINT8_MAX

/* Each type fills the fields that its OTF2 record has. */
struct event {
    enum event_type type;
    const struct location *location;
    uint64_t time;
    uint32_t object; /* the id of the region, communicator or window */
    uint32_t peer;   /* or root, or target */
    uint32_t tag;
    OTF2_CollectiveOp operation;
    uint64_t bytes;
    uint64_t sent;   /* a collective's part of `bytes` */
    uint64_t number; /* of the request, lock or access */
    bool is_get;
    bool is_exclusive;       /* a lock */
    unsigned attribute_bits; /* one for each that it has */
    int64_t *attributes;     /* gone when the handler returns */
};

struct place {
    const struct location *location;
    uint64_t time;
};

static inline struct place place_of(const struct event *event)
{
    return (struct place){event->location, event->time};
}

/* A request may end on another thread of its process. */
static inline uint64_t request_key(const struct event *event)
{
    return key_of(event->location->process->index, event->number, 0, 0);
}

typedef void event_handler(void *data, const struct event *event);

/* Once for an archive. `count` includes the records of other types, which are passed over. False
 * after one line with the cause. A long read shows its progress if stderr is a terminal. */
bool events_read(struct archive *archive, event_handler *handle, void *data, uint64_t *count);

/* The same for some locations, whose own definitions have been read. */
bool events_merge(struct archive *archive, struct location_range range, event_handler *handle,
                  void *data, uint64_t *count);

static inline int64_t event_attribute(const struct event *event, enum attribute attribute,
                                      int64_t absent)
{
    return event->attribute_bits & 1U << attribute ? event->attributes[attribute] : absent;
}

#endif
