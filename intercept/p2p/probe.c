/* A control message's length names its slot. That leaves a doubt only if the program has since sent
 * a lookalike: a message of its own, with the same envelope and that very length. */
#include "intercept/p2p/probe.h"

#include "intercept/core/errors.h"
#include "intercept/core/layer.h"
#include "intercept/core/progress.h"
#include "intercept/mpi/status.h"
#include "intercept/p2p/open_receives.h"
#include "intercept/p2p/remote/credit.h"
#include "trace/recorder.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* For a few bytes that the MPI has matched to reach their buffer. */
    TIMEOUT_NS = 1000 * 1000,
    TIMEOUT_WITH_THREADS_NS = 250 * 1000 * 1000
};

static atomic_int matching_probes;

static int length_of(const MPI_Status *status)
{
    uint64_t length = status_bytes(status);
    return length <= LONGEST_CONTROL ? (int)length : 0;
}

static bool find_slot(struct get *get, const struct comm *comm, const MPI_Status *status)
{
    return node.accepts && get_from_length(get, comm_local_rank(comm, status->MPI_SOURCE),
                                           (uint64_t)length_of(status), status->MPI_TAG, comm->key);
}

/* A lookalike follows its control message, so it is what a probe finds once that has been matched.
 */
static bool has_been_matched(const struct get *get, const struct comm *comm,
                             const MPI_Status *status)
{
    uint64_t deadline = trace_clock() + (layer.threaded ? TIMEOUT_WITH_THREADS_NS : TIMEOUT_NS);
    unsigned rounds = 0;
    for (bool is_over = false; !is_over && !get->slot->is_matched; wait_a_little(&rounds)) {
        is_over = trace_clock() > deadline;
        is_over |= !receives_may_hold_control(comm, status, is_over) && matching_probes == 0;
    }
    return get->slot->is_matched || get->slot->cookie != get->cookie;
}

/* The length of the message whose head has been found, or 0. As with a control message, a lookalike
 * follows the head. */
static uint64_t length_behind_head(struct comm *comm, const MPI_Status *status,
                                   const unsigned *matched)
{
    uint64_t length = status_bytes(status);
    struct probed_head head;
    if (credit_of_length(length) < 0 || !may_come_from_remote_peer(comm, status->MPI_SOURCE) ||
        !credit_find_probed(comm, status, length, matched, &head)) {
        return 0;
    }
    uint64_t deadline = trace_clock() + TIMEOUT_WITH_THREADS_NS;
    enum holding holding = head.is_in_doubt ? MAY_HOLD : HOLDS_NOT;
    for (unsigned rounds = 0; holding == MAY_HOLD && trace_clock() < deadline;
         wait_a_little(&rounds)) {
        holding = receives_hold_head(comm, status, head.cookie);
    }
    return holding == HOLDS ? 0 : head.bytes;
}

int probe_and_correct(struct call *call, struct comm *comm, const int *found)
{
    for (;;) {
        unsigned matched = controls_matched;
        int error = call_invoke(call);
        if (error != MPI_SUCCESS || (found != NULL && !*found)) {
            return error;
        }
        uint64_t length = status_bytes(call->status);
        if (slot_of_length(length) < 0 && credit_of_length(length) < 0) {
            return MPI_SUCCESS;
        }
        struct get get;
        bool is_control = find_slot(&get, comm, call->status) &&
                          !(get.has_lookalike && has_been_matched(&get, comm, call->status));
        length = is_control ? get.bytes : length_behind_head(comm, call->status, &matched);
        /* Otherwise the slot may have changed since the MPI answered. */
        if (matched == controls_matched) {
            if (length != 0) {
                pmpi.Status_set_elements_x(call->status, MPI_BYTE, (MPI_Count)length);
            }
            return MPI_SUCCESS;
        }
    }
}

static int receive_early(struct call *call, MPI_Message *message, struct early_message *early)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    early->length = length_of(call->status);
    int error = pmpi.Mrecv(early->bytes, early->length, MPI_BYTE, message, MPI_STATUS_IGNORE);
    if (error == MPI_SUCCESS) {
        /* On one rank, MPICH 4.0 cannot receive a message whose send was freed before the probe.
         * So no thread may take another's either. */
        MPI_Request request;
        layer_lock(&lock);
        pmpi.Isend(NULL, 0, MPI_BYTE, layer.rank, TAG_OF_EARLY_MESSAGE, layer.comm, &request);
        pmpi.Mprobe(layer.rank, TAG_OF_EARLY_MESSAGE, layer.comm, message, MPI_STATUS_IGNORE);
        layer_unlock(&lock);
        pmpi.Request_free(&request);
    }
    return error;
}

static int match(struct call *call, struct comm *comm, const int *found, MPI_Message *message,
                 struct early_message **early)
{
    int error = call_invoke(call);
    struct get get;
    if (error != MPI_SUCCESS || (found != NULL && !*found)) {
        return error;
    }
    uint64_t length = length_behind_head(comm, call->status, NULL);
    if (length != 0) {
        credit_note_match(status_bytes(call->status));
        pmpi.Status_set_elements_x(call->status, MPI_BYTE, (MPI_Count)length);
        return MPI_SUCCESS;
    }
    if (!find_slot(&get, comm, call->status)) {
        return MPI_SUCCESS;
    }
    /* Receiving the message would end a synchronous send, so that is only for when another call may
     * have matched the control message and not yet said so. */
    bool is_in_doubt = get.has_lookalike && (matching_probes > 1 ||
                                             receives_may_hold_control(comm, call->status, false));
    if (get.has_lookalike && (get.slot->is_matched || get.slot->cookie != get.cookie)) {
        return MPI_SUCCESS;
    }
    if (is_in_doubt) {
        if ((*early = malloc(sizeof **early)) == NULL) {
            return call_fail(call, error_out_of_memory());
        }
        error = receive_early(call, message, *early);
        if (error != MPI_SUCCESS || memcmp((*early)->bytes, &get.cookie, COOKIE_BYTES) != 0) {
            return error;
        }
    }
    get_note_match(&get);
    pmpi.Status_set_elements_x(call->status, MPI_BYTE, (MPI_Count)get.bytes);
    return MPI_SUCCESS;
}

int probe_match_and_correct(struct call *call, struct comm *comm, const int *found,
                            MPI_Message *message, struct early_message **early)
{
    matching_probes++;
    int error = match(call, comm, found, message, early);
    matching_probes--;
    return error;
}
