#include "intercept/calls/near_message.h"

#include "intercept/stage/errors.h"
#include "intercept/stage/shortcut/upkeep.h"

#include <stdlib.h>

/* The MPI must be left to refuse a bad type or a null buffer, which a landing would hide. */
static bool is_for_mpi_to_refuse(const struct use *use)
{
    struct type_facts facts;
    if (use->bytes_written > 0 && use->operand->buffer != NULL) {
        return false;
    }
    return !datatype_facts(use->operand->type, &facts) ||
           (use->bytes_written > 0 && facts.true_lower == 0);
}

/* A descriptor may leave only in a call that the MPI will accept, and whose request, if it has one,
 * stands for the send alone. */
static bool may_take_short_cut(const struct plan *plan, const struct message_call *message)
{
    const struct call *call = &message->call;
    return memory_is_on_gpu(plan->send.memory) && !plan->send.mixed && !message->stays_plain &&
           !call->nested && envelope_is_valid(plan->comm, message->to, false) &&
           (call->mode == CALL_BLOCKING || call->request != NULL) &&
           (!message->receives ||
            (call->mode == CALL_BLOCKING && envelope_is_valid(plan->comm, message->from, true) &&
             (!plan->receive.writes || !is_for_mpi_to_refuse(&plan->receive))));
}

static int keep_order(struct plan *plan, struct message_call *message, struct label label)
{
    struct standing_order *order = plan->operation.order = malloc(sizeof *order);
    if (order == NULL) {
        return call_fail(&message->call, error_out_of_memory());
    }
    *order = (struct standing_order){label, message->to.peer, may_take_short_cut(plan, message),
                                     message->synchronous};
    return MPI_SUCCESS;
}

/* `*type` is held for as long as the parcel may need its layout. */
static int plan_send(struct plan *plan, struct message_call *message, struct datatype **type)
{
    struct call *call = &message->call;
    const struct use *sent = message->replaces ? &plan->receive : &plan->send;
    struct label label = {plan->comm != NULL ? comm_neighbour(plan->comm, message->to.peer) : -1,
                          message->to.tag, plan->comm != NULL ? plan->comm->key : 0,
                          sent->bytes_read};
    if (label.receiver < 0) {
        return MPI_SUCCESS;
    }
    if (call->mode == CALL_PERSISTENT) {
        return keep_order(plan, message, label);
    }
    struct parcel *parcel = NULL;
    if (may_take_short_cut(plan, message)) {
        int error = plan_meet(plan, call);
        if (error != MPI_SUCCESS) {
            return error;
        }
        error = datatype_hold(message->send.type, type);
        if (error != MPI_SUCCESS) {
            return call_fail(call, error);
        }
        parcel = parcel_new(&label, plan->send.memory,
                            datatype_stretch(*type, message->send.buffer, 0, label.bytes),
                            call->mode == CALL_BLOCKING);
    }
    plan->operation.parcel = parcel;
    if (parcel == NULL) {
        slots_note_plain(&label);
        return MPI_SUCCESS;
    }
    message->send = parcel_descriptor(parcel);
    /* A Sendrecv may block long after its descriptor has arrived. */
    return !message->receives || parcel_fill(parcel) ? MPI_SUCCESS : call_fail(call, MPI_ERR_OTHER);
}

/* Where a host receive's bytes lie in a row. One with gaps gets a stand-in. */
static int find_host_bytes(struct plan *plan, char **bytes)
{
    const struct operand *operand = plan->receive.operand;
    *bytes = operand->buffer;
    if (plan->receive.bytes_written == 0 || datatype_plain_size(operand->type) != 0) {
        return MPI_SUCCESS;
    }
    struct datatype *type;
    int error = datatype_hold(operand->type, &type);
    if (error != MPI_SUCCESS) {
        return error;
    }
    struct stretch stretch = datatype_stretch(type, operand->buffer, 0, 0);
    datatype_release(type);
    *bytes = stretch.base;
    return stretch.layout == NULL ? MPI_SUCCESS
                                  : staging_create(&plan->receive, &plan->operation.receive);
}

/* A replace that has less room than a descriptor needs two buffers after all. */
static int invoke_with_two_buffers(struct call *call)
{
    const struct message_call *message = (const struct message_call *)call;
    const struct operand *out = &message->send;
    const struct operand *in = &message->receive;
#if MPI_VERSION >= 4
    if (call->mode == CALL_NONBLOCKING) {
        return pmpi.Isendrecv(out->buffer, (int)out->count, MPI_BYTE, message->to.peer,
                              message->to.tag, in->buffer, (int)in->count, MPI_BYTE,
                              message->from.peer, message->from.tag, call->comm, call->request);
    }
#endif
    return pmpi.Sendrecv(out->buffer, (int)out->count, MPI_BYTE, message->to.peer, message->to.tag,
                         in->buffer, (int)in->count, MPI_BYTE, message->from.peer,
                         message->from.tag, call->comm, call->status);
}

static int add_landing(struct plan *plan, struct message_call *message)
{
    struct operation *operation = &plan->operation;
    struct destination to = {.room = plan->receive.bytes_written};
    int error = operation->receive == NULL ? find_host_bytes(plan, &to.host) : MPI_SUCCESS;
    if (error != MPI_SUCCESS) {
        return error;
    }
    if ((to.staging = operation->receive) != NULL) {
        to.host = to.staging->bounce->bytes;
    }
    operation->landing =
        landing_new(to, plan->comm, message->from.peer, message->from.tag, &message->receive);
    if (operation->landing == NULL) {
        return MPI_ERR_NO_MEM;
    }
    operation->landing->is_for_matched_message = message->message != NULL;
    if (message->early != NULL) {
        operation->landing->early = *message->early;
        *message->early = NULL;
    }
    if (message->replaces && landing_is_in_spare(operation->landing)) {
        message->send = (struct operand){.buffer = to.host, .count = (MPI_Count)to.room};
        message->call.invoke = invoke_with_two_buffers;
    }
    return MPI_SUCCESS;
}

static bool needs_landing(struct plan *plan, const struct message_call *message)
{
    if (!plan->receive.writes || !may_come_from_neighbour(plan->comm, message->from.peer) ||
        is_for_mpi_to_refuse(&plan->receive)) {
        return false;
    }
    /* A persistent receive would keep the short cuts closed for as long as it exists. */
    if (message->call.mode == CALL_PERSISTENT &&
        (gpu_may_have_memory() || datatype_plain_size(message->receive.type) != 0)) {
        return true;
    }
    plan->operation.is_unready = node_admit_unready();
    return !plan->operation.is_unready;
}

static void release_type(struct datatype **type)
{
    datatype_release(*type);
}

int near_message_run(struct plan *plan, struct message_call *message)
{
    struct call *call = &message->call;
    struct memory near =
        memory_is_on_gpu(plan->send.memory) ? plan->send.memory : plan->receive.memory;
    if (memory_is_on_gpu(near) && !call->nested) {
        shortcuts_keep_up(near);
    }
    struct datatype *type __attribute__((cleanup(release_type))) = NULL;
    bool lands = needs_landing(plan, message);
    int error = message->sends ? plan_send(plan, message, &type) : MPI_SUCCESS;
    error = error == MPI_SUCCESS ? plan_stage(plan, call) : error;
    if (error == MPI_SUCCESS && lands && (error = add_landing(plan, message)) != MPI_SUCCESS) {
        return call_fail(call, error);
    }
    if (error == MPI_SUCCESS && call->mode != CALL_PERSISTENT) {
        error = plan_begin(plan, call);
    }
    if (error == MPI_SUCCESS && plan->operation.parcel != NULL) {
        plan->operation.parcel->may_have_left = true;
    }
    return error == MPI_SUCCESS ? plan_invoke(plan, call) : error;
}

void near_message_pack(struct operation *operation)
{
    const struct standing_order *order = operation->order;
    if (order->may_take_short_cut && layer.has_neighbours &&
        operation->comm->handle != MPI_COMM_NULL) {
        const struct part *part = &operation->send->parts.items[0];
        operation->parcel =
            parcel_new(&order->label, part->memory,
                       datatype_stretch(part->type, part->address, 0, part->bytes), false);
    }
}

int near_message_start(struct operation *operation)
{
    const struct standing_order *order = operation->order;
    struct operand descriptor = parcel_descriptor(operation->parcel);
    operation->parcel->may_have_left = true;
    operation->substitute = MPI_REQUEST_NULL;
    int error = (order->is_synchronous ? pmpi.Issend : pmpi.Isend)(
        descriptor.buffer, (int)descriptor.count, MPI_BYTE, order->peer, order->label.tag,
        operation->comm->handle, &operation->substitute);
    if (error != MPI_SUCCESS) {
        return error;
    }
    operation->has_substitute = true;
    if (operation_send_parcel(operation, &operation->substitute)) {
        return MPI_SUCCESS;
    }
    /* The descriptor has left, but the program's request stays inactive. */
    if (operation->substitute != MPI_REQUEST_NULL) {
        pmpi.Request_free(&operation->substitute);
    }
    operation->has_substitute = false;
    operation_end_unseen(operation, MPI_SUCCESS);
    return operation_fail(operation, MPI_ERR_OTHER);
}
