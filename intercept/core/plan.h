/* The way of every call with buffers: survey them, enter the call, stage, call the MPI, finish. */
#ifndef INTERCEPT_CORE_PLAN_H
#define INTERCEPT_CORE_PLAN_H

#include "intercept/core/operation.h"

struct plan {
    struct use send;
    struct use receive; /* the only one that may be written */
    struct comm *comm;
    unsigned families; /* of the call; FAMILY_OTHER unless the handler knows better */
    bool has_synced;
    bool is_read_at_init; /* MPICH before 4.2.3 copies a block when a persistent collective is made
                           */
    bool is_of_matched_message;
    bool is_aliased; /* the buffers overlap, which the MPI must see in order to refuse it */
    struct operation operation;
};

/* Declares an empty plan whose operation is cleared however the function is left. */
#define PLAN(name, call)                                                                           \
    struct plan name __attribute__((cleanup(plan_clear)));                                         \
    plan_init(&(name), call)

void plan_init(struct plan *plan, const struct call *call);
void plan_clear(struct plan *plan);

/* Surveys both uses and enters the call in the trace. Peer and tag are as the trace wants them. */
void plan_enter(struct plan *plan, struct call *call, int peer, int tag);

static inline bool plan_is_valid(const struct plan *plan)
{
    return !plan->send.invalid && !plan->receive.invalid;
}

bool use_needs_staging(const struct use *use);

/* For the protocols, of a plan that has been entered. */
struct query plan_query(const struct plan *plan, const struct call *call, int peer);

/* Turns the operands that need it to staging buffers. An error has been raised. */
int plan_stage(struct plan *plan, struct call *call);

/* Sees to the program's unfinished GPU work, once. An error has been raised. */
int plan_sync(struct plan *plan, struct call *call);

/* Downloads, and records the start. An error has been raised. */
int plan_begin(struct plan *plan, struct call *call);

/* Both of those; a persistent call begins at each start instead. */
int plan_prepare(struct plan *plan, struct call *call);

/* Moves the operation to the heap and leaves the plan empty. Null if memory is short. */
struct operation *plan_detach(struct plan *plan, const struct call *call);

/* Makes a call that is prepared, whatever its mode. A request gets the operation. */
int plan_invoke(struct plan *plan, struct call *call);

/* Prepares and invokes. */
int plan_run(struct plan *plan, struct call *call);

#endif
