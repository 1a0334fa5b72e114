#include "intercept/calls/message.h"

#include "common/map.h"
#include "intercept/calls/family.h"
#include "intercept/calls/host_message.h"
#include "intercept/calls/near_message.h"
#include "intercept/stage/errors.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/plan.h"
#include "intercept/stage/scope.h"

#include <stdlib.h>

#ifdef OPEN_MPI
enum {
    ISENDRECV_TELLS_STATUS = true
};
#else
enum {
    ISENDRECV_TELLS_STATUS = false
};
#endif

/* What a matching probe found, until it is received. */
struct probed {
    struct comm *comm; /* held */
    struct envelope from;
};

static struct map probed_by_message;
static pthread_mutex_t probed_lock = PTHREAD_MUTEX_INITIALIZER;

static bool describe(struct trace_message *message, const struct comm *comm,
                     struct envelope envelope, uint64_t bytes)
{
    *message = (struct trace_message){
        .comm = comm->trace_id, .peer = envelope.peer, .tag = envelope.tag, .bytes = bytes};
    return comm->trace_id != TRACE_NO_ID && envelope.peer != TRACE_NOBODY &&
           envelope.tag != TRACE_NOBODY;
}

static int add_partitions(struct plan *plan, struct message_call *message)
{
    struct partitions *partitions = calloc(1, sizeof *partitions + (size_t)message->partitions);
    if (partitions == NULL) {
        return call_fail(&message->call, error_out_of_memory());
    }
    partitions->count = message->partitions;
    partitions->bytes_each =
        (plan->send.bytes_read + plan->receive.bytes_written) / (uint64_t)message->partitions;
    pthread_mutex_init(&partitions->lock, NULL);
    plan->operation.partitions = partitions;
    return MPI_SUCCESS;
}

/* `known` is the memory of a lone buffer, if that has been asked for already. */
static int exchange(struct message_call *message, struct comm *comm, struct memory known)
{
    struct call *call = &message->call;
    bool sends = message->sends && message->to.peer != MPI_PROC_NULL;
    bool receives = message->receives && message->from.peer != MPI_PROC_NULL;
    bool tells_status =
        !message->partitioned && (ISENDRECV_TELLS_STATUS || !message->sends || !message->receives ||
                                  call->mode == CALL_BLOCKING);
    int blocks = message->partitioned ? message->partitions : 1;
    PLAN(plan, call);
    plan.comm = comm;
    plan.families = families_of_message(message, comm);
    plan.operation.trusts_status = tells_status;
    if (sends && !message->replaces) {
        plan.send = use_for_reading(&message->send, blocks);
    }
    if (receives || (sends && message->replaces)) {
        plan.receive = use_for_writing(&message->receive, blocks);
        plan.receive.writes = receives;
        /* With no word on how much arrived, all goes back up, so it must come down first. */
        plan.receive.reads = (sends && message->replaces) || (!tells_status && message->sends);
    }
    plan.send.is_typeless = plan.receive.is_typeless = true;
    (sends ? &plan.send : &plan.receive)->memory = known;
    struct envelope to = envelope_traced(comm, message->to, false);
    struct envelope from = envelope_traced(comm, message->from, true);
    struct envelope shown = sends || !message->receives ? to : from;
    plan_enter(&plan, call, shown.peer, shown.tag);
    if (call->recorded && comm != NULL && plan_is_valid(&plan)) {
        struct events *events = &plan.operation.events;
        const struct use *sent = message->replaces ? &plan.receive : &plan.send;
        events->sends = sends && describe(&events->sent, comm, to, sent->bytes_read);
        events->receives =
            receives && describe(&events->wanted, comm, from, plan.receive.bytes_written);
        events->wanted.inexact = !tells_status && !message->partitioned;
    }
    int error = message->partitioned && blocks > 0 ? add_partitions(&plan, message) : MPI_SUCCESS;
    if (error != MPI_SUCCESS) {
        return error;
    }
    return layer.has_near_messages && !message->partitioned && plan_is_valid(&plan)
               ? near_message_run(&plan, message)
               : plan_run(&plan, call);
}

int on_message(struct message_call *message)
{
    struct comm *comm;
    int error = comm_find(message->call.comm, &comm);
    struct memory known = {0};
    if (error != MPI_SUCCESS || host_message_try(message, comm, &known, &error)) {
        return error;
    }
    return exchange(message, comm, known);
}

static void forget(struct probed **probed)
{
    if (*probed != NULL) {
        comm_release((*probed)->comm);
        free(*probed);
    }
}

int on_matched_receive(struct message_call *message)
{
    MPI_Message handle = message->message != NULL ? *message->message : MPI_MESSAGE_NULL;
    layer_lock(&probed_lock);
    struct probed *probed __attribute__((cleanup(forget))) =
        map_remove(&probed_by_message, (uintptr_t)handle);
    layer_unlock(&probed_lock);
    if (probed == NULL) {
        message->from.peer = handle == MPI_MESSAGE_NO_PROC ? MPI_PROC_NULL : MPI_ANY_SOURCE;
        return exchange(message, NULL, (struct memory){0});
    }
    message->from = probed->from;
    message->call.comm = probed->comm->handle;
    return exchange(message, probed->comm, (struct memory){0});
}

static void remember(MPI_Message handle, struct comm *comm, const MPI_Status *status)
{
    struct probed *probed = malloc(sizeof *probed);
    if (probed == NULL) {
        return;
    }
    *probed = (struct probed){comm_hold(comm), {status->MPI_SOURCE, status->MPI_TAG}};
    layer_lock(&probed_lock);
    bool is_kept = map_put(&probed_by_message, (uintptr_t)handle, probed);
    layer_unlock(&probed_lock);
    if (!is_kept) {
        forget(&probed);
    }
}

int on_probe(struct message_call *probe)
{
    struct call *call = &probe->call;
    struct comm *comm;
    int error = comm_find(call->comm, &comm);
    if (error != MPI_SUCCESS || comm == NULL) {
        return error != MPI_SUCCESS ? error : call_invoke(call);
    }
    struct envelope from = envelope_traced(comm, probe->from, true);
    struct trace_call details = call_details(call);
    details.comm = comm->trace_id;
    details.peer = from.peer;
    details.tag = from.tag;
    call_enter(call, &details);
    MPI_Status own_status = {0};
    MPI_Status *given = call->status;
    if (probe->message != NULL && given == MPI_STATUS_IGNORE) {
        call->status = &own_status;
    }
    error = call_invoke(call);
    call->found_nothing = error == MPI_SUCCESS && probe->found != NULL && !*probe->found;
    if (error == MPI_SUCCESS && !call->found_nothing && call->status != MPI_STATUS_IGNORE &&
        node.accepts) {
        landings_correct_probe(comm, call->status, probe->message != NULL);
    }
    if (error == MPI_SUCCESS && !call->found_nothing && probe->message != NULL &&
        *probe->message != MPI_MESSAGE_NO_PROC) {
        remember(*probe->message, comm, call->status);
    }
    call->status = given;
    return error;
}
