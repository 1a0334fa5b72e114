/* Fetching the data that a descriptor stands for. */
#ifndef INTERCEPT_STAGE_SHORTCUT_PICKUP_H
#define INTERCEPT_STAGE_SHORTCUT_PICKUP_H

#include "intercept/stage/shortcut/node.h"
#include "intercept/stage/staging.h"

struct pickup {
    struct gpu_sequel release;
    struct slot_card *card;
    int sender;
    int slot;
    uint64_t ticket;
    uint64_t bytes; /* of the whole message */
    bool has_twin;  /* read with the ticket, since another thread may finish with the slot */
    enum path path;
};

/* Where a receive's data belong. */
struct destination {
    struct staging *staging; /* null: they belong in `host` itself */
    char *host;              /* bytes in a row: the program's, or the stand-in's */
    uint64_t room;
    bool is_written; /* a descriptor lies in it, so even a message that is too long must replace
                        that */
};

/* Each fills in the pickup if there is a live slot for this rank: the one with this ticket, or
 * the one that a message of this length would name, unless it is a twin. */
bool pickup_from_ticket(struct pickup *pickup, uint64_t ticket);
bool pickup_from_length(struct pickup *pickup, int sender, uint64_t length, int tag,
                        uint64_t comm_key);

/* No probe can find the descriptor any more. The count tells a probe that it may have been misled.
 */
void pickup_note_match(const struct pickup *pickup);
extern atomic_uint descriptors_matched;

/* Whether it could be claimed and copied without waiting. */
bool pickup_is_ripe(const struct pickup *pickup);

/* Claims a ripe one, so that pickup_fetch will not wait. False if it has just been withdrawn. */
bool pickup_claim_now(struct pickup *pickup);

/* Waits for the sender if it is still filling the slot, and queues the copies of what fits. The
 * slot is released with the batch, and the pickup must stay where it is until then. */
void pickup_fetch(struct pickup *pickup, const struct destination *to, struct gpu_batch *batch);

/* Whether an offer can go there without passing through `host`. */
bool destination_is_on_gpu(const struct destination *to);

#endif
