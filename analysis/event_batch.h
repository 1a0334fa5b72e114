/* A location's next events, packed about as tightly as in its file. All zeros is an empty one. */
#ifndef ANALYSIS_EVENT_BATCH_H
#define ANALYSIS_EVENT_BATCH_H

#include "analysis/events.h"

/* Ten numbers and the attributes, of up to ten bytes each. */
#define LONGEST_PACKED_EVENT ((size_t)10 * (10 + ATTRIBUTE_COUNT))

struct event_batch {
    ARRAY_OF(uint8_t) bytes;
    size_t taken;
    uint64_t last_added; /* a time is kept as the step from the one before */
    uint64_t last_taken;
};

static inline bool event_batch_is_empty(const struct event_batch *batch)
{
    return batch->bytes.count == 0;
}

void event_batch_add(struct event_batch *batch, const struct event *event);

/* These two are for the oldest event, which must be there. The location is left as it is. */
uint64_t event_batch_next_time(const struct event_batch *batch);
void event_batch_take(struct event_batch *batch, struct event *event);

#endif
