/* The peer and tag of a message. */
#ifndef INTERCEPT_CORE_ENVELOPE_H
#define INTERCEPT_CORE_ENVELOPE_H

#include "intercept/core/comm.h"
#include "intercept/core/layer.h"
#include "trace/recorder.h"

struct envelope {
    int peer;
    int tag;
};

/* In the trace's terms; what is null or invalid becomes TRACE_NOBODY. */
static inline struct envelope envelope_traced(const struct comm *comm, struct envelope envelope,
                                              bool may_be_any)
{
    struct envelope shown = {TRACE_NOBODY, TRACE_NOBODY};
    if (comm != NULL && envelope.peer >= 0 && envelope.peer < comm->peers) {
        shown.peer = envelope.peer;
    } else if (may_be_any && envelope.peer == MPI_ANY_SOURCE) {
        shown.peer = TRACE_ANY;
    }
    if (envelope.tag >= 0 && envelope.tag <= layer.highest_tag) {
        shown.tag = envelope.tag;
    } else if (may_be_any && envelope.tag == MPI_ANY_TAG) {
        shown.tag = TRACE_ANY;
    }
    return shown;
}

static inline bool envelope_is_valid(const struct comm *comm, struct envelope envelope,
                                     bool may_be_any)
{
    struct envelope shown = envelope_traced(comm, envelope, may_be_any);
    return (shown.peer != TRACE_NOBODY || envelope.peer == MPI_PROC_NULL) &&
           shown.tag != TRACE_NOBODY;
}

#endif
