/* The memory that a rank shares with the others on its node. It holds what they need to fetch that
 * rank's messages, and their answers. docs/short-cuts.md has the protocol. */
#ifndef INTERCEPT_STAGE_SHORTCUT_BOARD_H
#define INTERCEPT_STAGE_SHORTCUT_BOARD_H

#include "intercept/cuda/mapping.h"
#include "intercept/cuda/sharing.h"

#include <stdatomic.h>

/* What the MPI carries in place of the message, padded to the length that names its slot. */
struct descriptor {
    uint64_t ticket;
    uint32_t sender; /* its place on the node */
    uint32_t slot;
};

/* The lengths are odd, as few messages of numbers are. */
enum {
    CARD_COUNT = 120,
    SHORTEST_DESCRIPTOR = sizeof(struct descriptor) + 1,
    LONGEST_DESCRIPTOR = SHORTEST_DESCRIPTOR + 2 * (CARD_COUNT - 1),
    EXPORT_COUNT = 64,
    CACHE_LINE = 64
};

static inline int length_of_slot(int slot)
{
    return SHORTEST_DESCRIPTOR + 2 * slot;
}

/* Negative if no descriptor has that length. */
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
    EXPORT_STALE /* the neighbour is to unmap it */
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
