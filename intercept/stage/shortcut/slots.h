/* The sender's side of its slots, and the room that each holds. */
#ifndef INTERCEPT_STAGE_SHORTCUT_SLOTS_H
#define INTERCEPT_STAGE_SHORTCUT_SLOTS_H

#include "intercept/stage/shortcut/node.h"

#include <pthread.h>

/* For the slots, the rings and the exports.  The progress thread takes it too. */
extern pthread_mutex_t sender_lock;

/* Where a message is going. */
struct label {
    int receiver; /* its place on the node */
    int tag;
    uint64_t comm_key;
    uint64_t bytes;
};

struct slot_use {
    int index;
    struct slot_card *card;
    struct ring *ring; /* of the extent, if it has one */
    struct extent extent;
    uint64_t spilled; /* bytes */
    int export;       /* -1, or one that it keeps from being retired */
    atomic_bool is_held;
    atomic_bool is_posted;
    _Atomic(pthread_t) thread; /* that posts it */
    char descriptor[LONGEST_DESCRIPTOR];
};

/* Under the lock: frees the slots that are no longer held and that their receivers have finished.
 */
void slots_reclaim(void);

/* Under the lock: lets go of the memory that the slot's data were in. */
void slot_give_room(struct slot_use *use);

/* Under the lock: notes a withdrawn offer, and tells whether so many are waiting for their
 * receivers that no more offers may be made. */
void slot_note_spill(struct slot_use *use, uint64_t bytes);
bool slots_have_spilled_enough(void);

/* Under the lock: a slot that is held and still idle, or null. */
struct slot_use *slot_take(const struct label *label);

/* To be called before the program's own bytes go to a neighbour through the MPI, since a probe
 * could take them for a descriptor. Takes no lock. */
void slots_note_plain(const struct label *label);

#endif
