/* A descriptor's length names its slot. That leaves a doubt only if the program has since sent a
 * message of its own with the same envelope and that very length: the descriptor's twin. */
#include "intercept/stage/shortcut/probe.h"

#include "intercept/stage/errors.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/waiting.h"
#include "trace/recorder.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* For a few bytes that the MPI has matched to reach their buffer. */
    PATIENCE_NS = 1000 * 1000,
    PATIENCE_WITH_THREADS_NS = 250 * 1000 * 1000
};

static atomic_int matching_probes;

static int length_of(const MPI_Status *status)
{
    MPI_Count length = 0;
    pmpi.Get_elements_x(status, MPI_BYTE, &length);
    return length <= LONGEST_DESCRIPTOR ? (int)length : 0;
}

static bool find_slot(struct pickup *pickup, const struct comm *comm, const MPI_Status *status)
{
    return node.accepts &&
           pickup_from_length(pickup, comm_neighbour(comm, status->MPI_SOURCE),
                              (uint64_t)length_of(status), status->MPI_TAG, comm->key);
}

/* A twin follows its descriptor, so it is what a probe finds once that has been matched. */
static bool has_been_matched(const struct pickup *pickup, const struct comm *comm,
                             const MPI_Status *status)
{
    uint64_t deadline = trace_clock() + (layer.threaded ? PATIENCE_WITH_THREADS_NS : PATIENCE_NS);
    unsigned rounds = 0;
    for (bool is_over = false; !is_over && !pickup->card->is_matched; wait_a_little(&rounds)) {
        is_over = trace_clock() > deadline;
        is_over |= !landings_may_hold(comm, status, is_over) && matching_probes == 0;
    }
    return pickup->card->is_matched || pickup->card->ticket != pickup->ticket;
}

int probe_and_correct(struct call *call, const struct comm *comm, const int *found)
{
    for (;;) {
        unsigned matched = descriptors_matched;
        int error = call_invoke(call);
        if (error != MPI_SUCCESS || (found != NULL && !*found) ||
            slot_of_length((uint64_t)length_of(call->status)) < 0) {
            return error;
        }
        struct pickup pickup;
        bool is_descriptor = find_slot(&pickup, comm, call->status) &&
                             !(pickup.has_twin && has_been_matched(&pickup, comm, call->status));
        /* Otherwise the slot may have changed since the MPI answered. */
        if (matched == descriptors_matched) {
            if (is_descriptor) {
                pmpi.Status_set_elements_x(call->status, MPI_BYTE, (MPI_Count)pickup.bytes);
            }
            return MPI_SUCCESS;
        }
    }
}

static int receive_early(struct call *call, MPI_Message *message, struct early_message **early)
{
    *early = malloc(sizeof **early);
    if (*early == NULL) {
        return call_fail(call, error_out_of_memory());
    }
    (*early)->length = length_of(call->status);
    int error = pmpi.Mrecv((*early)->bytes, (*early)->length, MPI_BYTE, message, MPI_STATUS_IGNORE);
    if (error == MPI_SUCCESS) {
        MPI_Request request;
        pmpi.Isend(NULL, 0, MPI_BYTE, layer.rank, TAG_OF_EARLY_MESSAGE, layer.comm, &request);
        pmpi.Request_free(&request);
        pmpi.Mprobe(layer.rank, TAG_OF_EARLY_MESSAGE, layer.comm, message, MPI_STATUS_IGNORE);
    }
    return error;
}

static int match(struct call *call, const struct comm *comm, const int *found, MPI_Message *message,
                 struct early_message **early)
{
    int error = call_invoke(call);
    struct pickup pickup;
    if (error != MPI_SUCCESS || (found != NULL && !*found) ||
        !find_slot(&pickup, comm, call->status)) {
        return error;
    }
    if (pickup.has_twin) {
        error = receive_early(call, message, early);
        if (error != MPI_SUCCESS || memcmp((*early)->bytes, &pickup.ticket, TICKET_BYTES) != 0) {
            return error;
        }
    }
    pickup_note_match(&pickup);
    pmpi.Status_set_elements_x(call->status, MPI_BYTE, (MPI_Count)pickup.bytes);
    return MPI_SUCCESS;
}

int probe_match_and_correct(struct call *call, const struct comm *comm, const int *found,
                            MPI_Message *message, struct early_message **early)
{
    matching_probes++;
    int error = match(call, comm, found, message, early);
    matching_probes--;
    return error;
}
