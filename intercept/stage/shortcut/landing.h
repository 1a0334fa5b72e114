/* A receive that is ready for a descriptor to arrive in place of its message. */
#ifndef INTERCEPT_STAGE_SHORTCUT_LANDING_H
#define INTERCEPT_STAGE_SHORTCUT_LANDING_H

#include "intercept/stage/comm.h"
#include "intercept/stage/shortcut/pickup.h"

#include <sys/queue.h>

/* Even, since the MPI may give the room as the count of a truncated message, and no error. */
enum {
    LEAST_ROOM = LONGEST_DESCRIPTOR + 1
};

/* A message that the layer has received in a matching probe, to see whether it is a descriptor. */
struct early_message {
    int length; /* 0: there is none */
    char bytes[LONGEST_DESCRIPTOR];
};

struct landing {
    struct comm *comm; /* held; null for a matched message of which nothing is known */
    int source;
    int tag;
    bool is_for_matched_message;
    struct destination to;
    char *head; /* what the MPI is given */
    MPI_Datatype long_type;

    /* Of one receive. */
    bool is_open; /* changed only by its own thread, unlike the links */
    TAILQ_ENTRY(landing) link;
    bool is_awaited;          /* by a call that is under way */
    bool holds_no_descriptor; /* as a probe has found */
    struct pickup pickup;     /* has a card if a descriptor came */
    bool is_fetched;
    struct landing *next_fetched; /* in the same batch */
    bool has_failed;
    bool corrects_status; /* until the program has been told for the last time */
    bool is_truncated;    /* and the MPI does not know */
    uint64_t count;

    struct early_message *early; /* owned; the MPI's message is then an empty one in its place */
    char spare[LEAST_ROOM];      /* the head, if the receive has less room than this */
};

/* Turns the operand to the head, as bytes. Null, after logging the cause, if memory is short. */
struct landing *landing_new(struct destination to, struct comm *comm, int source, int tag,
                            struct operand *operand);
void landing_free(struct landing *landing); /* null is allowed */

static inline bool landing_is_in_spare(const struct landing *landing)
{
    return landing->head == landing->spare;
}

/* Just before the MPI starts on it. */
void landing_open(struct landing *landing);

/* The MPI has ended the receive, with a status that is null if it says nothing true. Returns true
 * if a descriptor came, whose data are then queued. Any other message is left in the destination's
 * host memory. */
bool landing_close(struct landing *landing, MPI_Status *status, int error, struct gpu_batch *batch);

/* Gives a status the true count. Returns the error that the MPI could not see, if there is one. */
int landing_correct(const struct landing *landing, MPI_Status *status);

/* A program may drop a receive and reuse its buffer once an MPI would have written it. So data are
 * fetched ahead of a receive's completion only while the program asks about that receive, or, for
 * an offer, whose sender is waiting, in the first call that sees it. */
void landing_set_awaited(struct landing *landing, bool is_awaited);

/* Whether landings_advance may find an offer, or an upload that others can overlap. */
bool landings_may_advance(void);

/* For each round of a wait, and for the end of a call. */
void landings_advance(void);
void landings_fetch_offers(void);

/* Whether an open receive that could have had the probed message may yet turn out to hold a
 * descriptor. With `gives_up` they are taken to hold none from now on. */
bool landings_may_hold(const struct comm *comm, const MPI_Status *probed, bool gives_up);

#endif
