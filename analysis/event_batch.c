#include "analysis/event_batch.h"

/* Seven bits to a byte, the lowest first. */
enum {
    DIGIT_BITS = 7,
    MORE_DIGITS = 1 << DIGIT_BITS
};

static inline void put(uint8_t **at, uint64_t number)
{
    for (; number >= MORE_DIGITS; number >>= DIGIT_BITS) {
        *(*at)++ = (uint8_t)(number | MORE_DIGITS);
    }
    *(*at)++ = (uint8_t)number;
}

static inline uint64_t get(const uint8_t **at)
{
    uint64_t number = 0;
    unsigned shift = 0;
    for (; **at >= MORE_DIGITS; shift += DIGIT_BITS) {
        number |= (uint64_t)(*(*at)++ - MORE_DIGITS) << shift;
    }
    return number | (uint64_t) * (*at)++ << shift;
}

static bool names_only_a_region(enum event_type type)
{
    return type == EVENT_ENTER || type == EVENT_LEAVE;
}

void event_batch_add(struct event_batch *batch, const struct event *event)
{
    size_t needed = batch->bytes.count + LONGEST_PACKED_EVENT;
    need_memory(needed <= batch->bytes.capacity || ARRAY_RESERVE(&batch->bytes, needed));
    uint8_t *at = batch->bytes.items + batch->bytes.count;
    put(&at, event->time - batch->last_added);
    put(&at, event->type << 2 | (unsigned)event->is_get << 1 | event->is_exclusive);
    put(&at, event->object);
    if (!names_only_a_region(event->type)) {
        put(&at, event->peer + 1U); /* so that "none" is short */
        put(&at, event->tag);
        put(&at, event->operation);
        put(&at, event->bytes);
        put(&at, event->sent);
        put(&at, event->number);
    }
    put(&at, event->attribute_bits);
    for (unsigned bits = event->attribute_bits; bits != 0; bits &= bits - 1) {
        put(&at, (uint64_t)event->attributes[__builtin_ctz(bits)]);
    }
    batch->bytes.count = (size_t)(at - batch->bytes.items);
    batch->last_added = event->time;
}

uint64_t event_batch_next_time(const struct event_batch *batch)
{
    return batch->last_taken + get(&(const uint8_t *){batch->bytes.items + batch->taken});
}

void event_batch_take(struct event_batch *batch, struct event *event)
{
    const uint8_t *at = batch->bytes.items + batch->taken;
    event->time = batch->last_taken += get(&at);
    uint64_t type_and_flags = get(&at);
    event->type = (enum event_type)(type_and_flags >> 2);
    event->is_get = type_and_flags & 2;
    event->is_exclusive = type_and_flags & 1;
    event->object = (uint32_t)get(&at);
    if (!names_only_a_region(event->type)) {
        event->peer = (uint32_t)get(&at) - 1;
        event->tag = (uint32_t)get(&at);
        event->operation = (OTF2_CollectiveOp)get(&at);
        event->bytes = get(&at);
        event->sent = get(&at);
        event->number = get(&at);
    }
    event->attribute_bits = (unsigned)get(&at);
    for (unsigned bits = event->attribute_bits; bits != 0; bits &= bits - 1) {
        event->attributes[__builtin_ctz(bits)] = (int64_t)get(&at);
    }
    batch->taken = (size_t)(at - batch->bytes.items);
    if (batch->taken == batch->bytes.count) {
        batch->taken = batch->bytes.count = 0;
    }
}
