/* The origin's side of a target's slots: through shared memory if its near block is mapped, and
 * otherwise by the MPI's own one-sided calls, whose errors are fatal. */
#ifndef INTERCEPT_ONESIDED_MAILBOX_H
#define INTERCEPT_ONESIDED_MAILBOX_H

#include "intercept/onesided/ferry.h"
#include "intercept/stage/waiting.h"

/* A turn at one slot. */
struct turn {
    struct ferry *ferry;
    int target;
    struct slot *near; /* null for a far one */
    MPI_Aint far;
    struct letter *letter; /* the slot's own, or a copy of the far one */
};

/* Waits for the slot. False, after logging the cause, if memory is short. */
bool turn_begin(struct turn *turn, struct ferry *ferry, int target, size_t most_payload);
void turn_end(struct turn *turn);

/* Has the letter's command carried out. Sends the first bytes of the payload, and gets back the
 * reply and as many as are wanted. */
void turn_exchange(struct turn *turn, size_t sent, size_t wanted);

/* The target's count of fences or of posts, which takes no helper. */
uint64_t mailbox_read(const struct ferry *ferry, int target, int counter);

/* Adds to one of the target's counters, and returns what it was. */
uint64_t mailbox_count(struct ferry *ferry, int target, int counter, uint64_t amount);

#endif
