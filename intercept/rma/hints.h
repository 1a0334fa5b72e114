/* What a rank asks of MPI_Win_allocate or MPI_Win_allocate_shared. */
#ifndef INTERCEPT_RMA_HINTS_H
#define INTERCEPT_RMA_HINTS_H

#include "intercept/rma/agreed_error.h"

#define MEMORY_KEY "mpiferry_memory"
#define APART_KEY "alloc_shared_noncontig"

struct hints {
    MPI_Aint size;
    MPI_Aint unit;
    bool is_shared;
    bool has_outputs;  /* neither the base's pointer nor the window's is null */
    bool is_layers;    /* the info names a kind other than `host`, known or not */
    bool may_be_apart; /* the ranks' parts need not follow each other */
    struct agreed_error agreed;
};

/* Fills in what the info says. */
void hints_read(struct hints *hints, MPI_Info info);

/* Collective, also for ranks that want host memory, since only so can they learn that others do
 * not. Afterwards `is_layers` and `may_be_apart` are the same on all ranks. Returns an error class
 * that is yet to be raised. */
int hints_agree(struct hints *hints, const struct comm *comm);

#endif
