/* Where MPIs differ in ways that the layer must copy or work round. They are set for the MPI that
 * the program runs on, which may be another version than the one that the layer was built with. */
#ifndef INTERCEPT_MPI_QUIRKS_H
#define INTERCEPT_MPI_QUIRKS_H

#include "intercept/mpi/headers.h"

#include <stdbool.h>

struct quirks {
    /* Truncated messages. */
    bool counts_whole_message;       /* in the status, and delivers what fits */
    bool get_status_hides_errors;    /* and leaves them to the wait */
    bool handlers_get_own_error;     /* and not MPI_ERR_IN_STATUS */
    bool completions_raise_on_world; /* all but a wait or test for one persistent request */
    bool lists_raise_on_world;       /* and calls for one request on its communicator */
    bool lists_raise_on_self;        /* if that has been given a handler, and else on the world */
    bool only_waits_tell_persistent; /* of their truncation: MPI_Waitany, and some MPI_Waitall */

    /* Errors. */
    bool handlers_change_errors; /* the call returns what its handler has left */
    bool handled_errors_succeed; /* only a call with many statuses still tells of them */

    bool cancels_sends;              /* to other ranks too, even those that have arrived */
    bool get_status_ends_persistent; /* so that no later call reports it; see quirks_try */
    bool isendrecv_tells_no_status;
    bool converts_reads_when_freed;    /* so the data are not there after MPI_Request_get_status */
    bool makes_one_comm_at_a_time;     /* so any can wait behind an open MPI_Comm_idup */
    bool searches_group_for_each_rank; /* that MPI_Group_translate_ranks is given */

    /* From a communicator's fifth collective on, a node's ranks add their numbers in another order.
     */
    bool changes_sums_after_warm_up;

    /* One-sided calls. */
    bool completes_accesses_early; /* it hands out a complete request for one that has only begun */
    bool start_takes_any_post;     /* even one for a later epoch */
    bool atomics_refuse_derived_types;

    /* The job's end. */
    bool ends_before_world_callbacks; /* those of MPI_COMM_WORLD's attributes */
    bool hangs_unless_ranks_end_together;
};

extern struct quirks quirks;

/* Once the MPI has been found. */
void quirks_detect(void);

/* Sets what no version tells, since MPICH's derivatives differ in it, by a message to the rank
 * itself. */
void quirks_try(MPI_Comm comm, int rank, int tag);

/* `version` is 100 * major + minor. */
struct quirks quirks_of(bool is_open_mpi, int version);

#endif
