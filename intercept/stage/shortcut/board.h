/* The memory that a rank shares with the others on its node. It holds what they need to fetch that
 * rank's messages, and their answers. docs/short-cuts.md has the protocol. */
#ifndef INTERCEPT_STAGE_SHORTCUT_BOARD_H
#define INTERCEPT_STAGE_SHORTCUT_BOARD_H

#include "common/map.h"
#include "intercept/cuda/mapping.h"
#include "intercept/cuda/sharing.h"

#include <semaphore.h>
#include <stdatomic.h>

/* The MPI carries a descriptor in place of the message: the slot's ticket, and padding. It is never
 * longer than the message, so it touches no byte of a receive's buffer that the message would not.
 * For a short message it has the same length, which is what a probe must tell. For any other its
 * length names the slot, and is odd, as few messages of numbers are. */
enum {
    CARD_COUNT = 120,
    TICKET_BYTES = sizeof(uint64_t),
    SHORTEST_DESCRIPTOR = 17, /* of those that name a slot */
    LONGEST_DESCRIPTOR = SHORTEST_DESCRIPTOR + 2 * (CARD_COUNT - 1),
    EXPORT_COUNT = 64,
    CACHE_LINE = 64
};

/* A ticket is random, but tells its sender's place on the node and its slot. */
enum {
    TICKET_SLOT_BITS = 7,
    TICKET_PLACE_BITS = 20,
    MOST_NEIGHBOURS = 1 << (TICKET_PLACE_BITS - TICKET_SLOT_BITS)
};

/* Its own inverse. It keeps small numbers in the program's data from looking like a place. */
static inline uint64_t scramble_ticket(uint64_t ticket)
{
    return ticket ^ hash_number(0, ticket >> TICKET_PLACE_BITS) >> (64 - TICKET_PLACE_BITS);
}

static inline bool descriptor_names_slot(uint64_t message_bytes)
{
    return message_bytes > LONGEST_DESCRIPTOR;
}

static inline int descriptor_length(uint64_t message_bytes, int slot)
{
    return descriptor_names_slot(message_bytes) ? SHORTEST_DESCRIPTOR + 2 * slot
                                                : (int)message_bytes;
}

/* Negative if that length names none. */
static inline int slot_of_length(uint64_t length)
{
    bool fits = length >= SHORTEST_DESCRIPTOR && length <= LONGEST_DESCRIPTOR && length % 2 == 1;
    return fits ? (int)(length - SHORTEST_DESCRIPTOR) / 2 : -1;
}

enum slot_state {
    SLOT_IDLE,        /* unused, or the receiver has finished with it */
    SLOT_SHARED,      /* the data are, or will soon be, in the shared ring */
    SLOT_OFFERED,     /* they are in device memory; the first to change this state has its way */
    SLOT_CLAIMED,     /* the receiver is copying them */
    SLOT_WITHDRAWING, /* the sender is moving them to the spill */
    SLOT_SPILLED,
    SLOT_FAILED
};

struct slot_card {
    _Alignas(CACHE_LINE) _Atomic uint64_t ticket; /* random, and 0 while the rest changes */
    _Atomic uint32_t filled;                      /* bytes that have reached the shared ring */
    _Atomic uint32_t is_packed; /* of an offer; the GPU may set it, and `filled` */
    _Atomic uint8_t state;
    _Atomic bool has_twin;   /* the program has since sent a message of the descriptor's length */
    _Atomic bool is_matched; /* no probe can find the descriptor any more */
    uint8_t path;
    _Atomic int32_t receiver;
    _Atomic int32_t tag;
    _Atomic uint64_t comm_key;
    _Atomic uint64_t bytes;
    uint64_t offset; /* in the segment or the export */
    uint32_t place;  /* which of them */
};

/* Of one export at one neighbour. */
enum export_state {
    EXPORT_UNKNOWN,
    EXPORT_ASKED,
    EXPORT_OPENING,
    EXPORT_MAPPED,
    EXPORT_REFUSED,
    EXPORT_STALE, /* the neighbour is to unmap it */
    EXPORT_CLOSING
};

/* One neighbour's place on the board. */
struct guest {
    _Alignas(CACHE_LINE) _Atomic bool accepts;
    _Atomic bool has_asked; /* some export has come into that state */
    _Atomic bool has_stale;
    struct gpu_identity gpu;
    _Atomic uint8_t exports[EXPORT_COUNT];
};

/* The shared ring follows at the next page. Past that the file has no pages, but for the spill:
 * room for each slot's withdrawn offer. */
struct board {
    /* Wakes the rank's progress thread, for what these and the guests' places say. */
    sem_t doorbell;
    _Atomic uint64_t freed_at; /* when the program freed memory, until the exports are checked */
    _Atomic bool wants_packs; /* a receiver has long been waiting for a copy into the device ring */

    _Atomic int stale_count; /* of this rank's exports, at all neighbours */
    _Atomic uint64_t stale_since;
    _Alignas(CACHE_LINE) _Atomic int offers_coming; /* to this rank, and unclaimed */

    struct slot_card slots[CARD_COUNT];
    struct gpu_offer exports[EXPORT_COUNT];
    struct guest guests[];
};

#define LARGEST_OFFER (UINT64_C(1) << 30)
#define SPILL_START (UINT64_C(1) << 32)

static inline uint64_t spill_offset(int slot)
{
    return SPILL_START + (uint64_t)slot * LARGEST_OFFER;
}

#endif
