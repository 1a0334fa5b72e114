/* A wait that keeps the offers moving, to and from this rank. */
#ifndef INTERCEPT_CALLS_PATIENT_WAIT_H
#define INTERCEPT_CALLS_PATIENT_WAIT_H

#include "intercept/calls/completion.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/shortcut/landing.h"
#include "intercept/stage/shortcut/offers.h"

static inline bool offers_are_about(void)
{
    return layer.has_neighbours && (offer_count > 0 || landings_may_advance());
}

/* In place of call_invoke. */
int invoke_among_offers(struct completion_call *completion);

/* The same for an MPI_Waitsome of the layer's own making. */
int wait_for_some(struct completion_call *some);

#endif
