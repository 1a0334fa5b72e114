/* Accesses that are not complete at the origin, where their end must be recorded or their buffers
 * are staged. Whichever comes first ends one: a call that completes it, or the wait for its
 * request. */
#ifndef INTERCEPT_RMA_PENDING_H
#define INTERCEPT_RMA_PENDING_H

#include "intercept/core/operation.h"
#include "intercept/rma/window.h"

/* Each is in its window's list and in its target's, so that a flush of one rank does not pass the
 * accesses to all the others. */
enum pending_chain {
    OF_WINDOW,
    OF_TARGET,
    CHAIN_COUNT
};

struct pending {
    struct window *window; /* held */
    TAILQ_ENTRY(pending) links[CHAIN_COUNT];
    uint64_t serial; /* 0 while it is not in the window's list */
    int target;
    uint64_t trace_number;
    struct operation *operation; /* may be null */
    bool has_request;            /* which owns the operation, and through it this record */
    struct staging *compare;
    uint64_t staged_bytes;
};

/* Made before the MPI has the access, so that nothing can fail afterwards. Null, after logging the
 * cause, if memory is short. */
struct pending *pending_new(struct window *window, int target);
void pending_free(struct pending *pending); /* not in the list; null is allowed */

/* The MPI has the access. */
void pending_keep(struct pending *pending);
void pending_keep_with_request(struct pending *pending, MPI_Request request);

/* Taken before a completing call, since other threads may add accesses while it runs. */
uint64_t pending_mark(struct window *window);

/* Whether there are any, to one rank or EVERY_TARGET. */
bool pending_any(struct window *window, int target);

/* Ends the accesses up to the mark, to one rank or EVERY_TARGET, and uploads what they fetched.
 * False if that failed. */
bool pending_complete(struct window *window, int target, uint64_t mark, struct call *call);

/* Ends them all without an upload. The MPI may still use their staging buffers, which stay. */
void pending_abandon(struct window *window);

/* Whether their staging buffers have grown to where the layer should complete them itself. */
bool pending_is_heavy(struct window *window);

#endif
