/* Finding and fetching the data that a control message stands for. */
#ifndef INTERCEPT_P2P_GET_H
#define INTERCEPT_P2P_GET_H

#include "intercept/node/node.h"

struct get {
    struct callback release;
    struct slot *slot;
    int sender; /* a local rank */
    int index;  /* of the slot */
    uint64_t cookie;
    uint64_t bytes;     /* of the whole message */
    bool has_lookalike; /* read with the cookie, since another thread may finish with the slot */
    enum path path;
    uint64_t began; /* 0 unless it is being timed */
    unsigned serial;
};

/* Each fills in the get if there is a live slot for this rank: the one with this cookie, or the one
 * that a message of this length would name, unless that is a lookalike. */
bool get_from_cookie(struct get *get, uint64_t cookie);
bool get_from_length(struct get *get, int sender, uint64_t length, int tag, uint64_t comm_key);

/* No probe can find the control message any more. The count tells a probe that it may have been
 * misled. */
void get_note_match(const struct get *get);
extern atomic_uint controls_matched;

/* Whether it could be claimed and copied without waiting. */
bool get_is_ready(const struct get *get);

/* Claims a ready one, so that get_start will not wait. False if it has just been withdrawn. */
bool get_claim_now(struct get *get);

/* Waits for the sender if it is still filling the slot, and starts the copies into `to`, which is
 * no longer than the message. The slot is released with the batch, and the get must stay where it
 * is until then. */
void get_start(struct get *get, struct region to, struct batch *batch);

/* The rest is for the protocols. */

/* The time from now to the batch's end becomes a sample, unless something else has a part in it. */
void get_start_timing(struct get *get, struct region to, const struct batch *batch);

/* As wait_for_peer. */
bool get_wait_for_sender(const struct get *get, unsigned *rounds);
void get_report_failed_sender(const struct get *get, struct batch *batch);

#endif
