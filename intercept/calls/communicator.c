#include "intercept/calls/communicator.h"

#include "common/map.h"
#include "intercept/coll/edge_order.h"
#include "intercept/coll/topology.h"
#include "intercept/core/errors.h"
#include "intercept/core/freed_requests.h"
#include "intercept/core/layer.h"
#include "intercept/core/plan.h"
#include "intercept/core/scope.h"
#include "intercept/stream/holds.h"

#include <stdlib.h>
#include <string.h>

static int enter(struct plan *plan, struct call *call, MPI_Comm handle)
{
    int error = comm_find(handle, &plan->comm);
    if (error == MPI_SUCCESS) {
        plan_enter(plan, call, TRACE_NOBODY, TRACE_NOBODY);
    }
    return error;
}

static bool is_traced(const struct plan *plan, const struct call *call)
{
    return call->recorded && plan->comm != NULL && plan->comm->trace_id != TRACE_NO_ID;
}

static void describe(struct plan *plan, const struct call *call, OTF2_CollectiveOp operation)
{
    if (is_traced(plan, call)) {
        plan->operation.events.is_collective = true;
        plan->operation.events.collective = (struct trace_collective){
            .operation = operation, .comm = plan->comm->trace_id, .root = TRACE_NOBODY};
        events_count_collective(&plan->operation.events, call);
    }
}

static struct comm_origin origin_of(const struct communicator_call *making, struct comm *parent)
{
    struct comm_origin origin = {.key = hash_number(making->call.function, (uint64_t)making->tag),
                                 .parent = TRACE_NO_ID,
                                 .is_for_streams = making->for_streams,
                                 .is_nested = making->call.is_internal};
    if (making->unrelated) {
        /* The two sides may use different functions, and only their leaders a tag. */
        origin.key =
            making->label != NULL ? hash_bytes(0, making->label, strlen(making->label)) : 0;
    } else if (parent != NULL) {
        origin.key = hash_number(origin.key, parent->key);
        /* Parents without a key give their children the same stems. */
        origin.counter = parent->key != 0 ? parent : NULL;
        origin.parent = parent->trace_id;
        origin.is_for_streams |= parent->is_for_streams;
        origin.spawn_token = parent->spawn_token;
        origin.has_many_neighbours = parent->has_many_neighbours;
        origin.members = making->duplicates ? parent->members : NULL;
    }
    return origin;
}

/* All members must know which are for streams, whatever else they follow. */
static bool must_follow(const struct communicator_call *making, const struct comm *parent)
{
    return comms_are_followed() || making->for_streams ||
           (parent != NULL && (parent->spawn_token != 0 || parent->is_for_streams));
}

/* Nested calls too: only some members may be in a callback, and all must agree on short cuts. */
int on_new_comm(struct communicator_call *making)
{
    struct call *call = &making->call;
    if ((call->nested && !layer.running) || making->made == NULL) {
        return call_invoke(call);
    }
    PLAN(plan, call);
    int error = enter(&plan, call, call->comm);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (making->of_all) {
        describe(&plan, call, OTF2_COLLECTIVE_OP_CREATE_HANDLE);
    }
    *making->made = MPI_COMM_NULL; /* MPICH 5 can report success after an error */
    error = plan_run(&plan, call);
    if (error != MPI_SUCCESS || *making->made == MPI_COMM_NULL || !must_follow(making, plan.comm)) {
        return error;
    }
    struct comm *made = comm_adopt(*making->made, origin_of(making, plan.comm), false);
    if (made == NULL) {
        return call_fail(call, error_out_of_memory());
    }
    if (making->has_topology && made->is_all_on_node) {
        made->has_many_neighbours =
            holds_for_any(made->handle, neighbours_are_many(made->handle, made->rank));
    }
    return MPI_SUCCESS;
}

/* A duplicate cannot be touched until its request is complete. */
struct pending_duplicate {
    MPI_Comm handle;
    struct comm_origin origin;
};

static void adopt_duplicate(void *state, bool happened)
{
    struct pending_duplicate *duplicate = state;
    if (happened) {
        comm_adopt(duplicate->handle, duplicate->origin, false);
    }
    members_release(duplicate->origin.members);
    free(duplicate);
}

int on_comm_idup(struct communicator_call *making)
{
    struct call *call = &making->call;
    PLAN(plan, call);
    int error = enter(&plan, call, call->comm);
    if (layer.running && !call->nested) {
        edge_order_prepare();
    }
    bool is_followed = layer.running && must_follow(making, plan.comm);
    if (error != MPI_SUCCESS || !is_followed || making->made == NULL || call->request == NULL) {
        return error != MPI_SUCCESS ? error : call_invoke(call);
    }
    struct pending_duplicate *duplicate = malloc(sizeof *duplicate);
    if (duplicate == NULL) {
        return call_fail(call, error_out_of_memory());
    }
    /* Numbered now, since ranks may complete several in different orders. */
    duplicate->origin = origin_of(making, plan.comm);
    duplicate->origin.key = comm_next_key(duplicate->origin.counter, duplicate->origin.key);
    duplicate->origin.is_numbered = true;
    members_hold(duplicate->origin.members);
    plan.operation.on_end = adopt_duplicate;
    plan.operation.state = duplicate;
    describe(&plan, call, OTF2_COLLECTIVE_OP_CREATE_HANDLE);
    error = plan_run(&plan, call);
    if (error == MPI_SUCCESS && *call->request != MPI_REQUEST_NULL) {
        duplicate->handle = *making->made;
    }
    return error;
}

static void free_comm(uintptr_t handle)
{
    pmpi.Comm_free(&(MPI_Comm){(MPI_Comm)handle});
}

static int leave_for_later(struct call *call)
{
    *((struct communicator_call *)call)->made = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

int on_comm_free(struct communicator_call *freeing)
{
    struct call *call = &freeing->call;
    if (freeing->made == NULL) {
        return call_invoke(call);
    }
    if (call->is_internal) {
        return hold_puts_off((uintptr_t)*freeing->made, free_comm) ? leave_for_later(call)
                                                                   : call_invoke(call);
    }
    PLAN(plan, call);
    int error = enter(&plan, call, *freeing->made);
    if (error != MPI_SUCCESS) {
        return error;
    }
    /* MPICH would wait for ever for the requests that the layer has kept. */
    if (call->function == FUNCTION_Comm_disconnect && plan.comm != NULL) {
        freed_requests_await(plan.comm);
        hold_await_end((uintptr_t)*freeing->made);
    }
    describe(&plan, call, OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
    if (hold_puts_off((uintptr_t)*freeing->made, free_comm)) {
        plan.comm = NULL; /* it may be gone at any moment */
        call->invoke = leave_for_later;
    }
    return plan_run(&plan, call);
}

int on_comm_set_name(struct communicator_call *naming)
{
    struct comm *comm = NULL;
    int error = call_invoke(&naming->call);
    if (error == MPI_SUCCESS && trace_is_on && !naming->call.is_internal && naming->label != NULL &&
        comm_find(naming->call.comm, &comm) == MPI_SUCCESS && comm != NULL &&
        comm->trace_id != TRACE_NO_ID) {
        trace_name_comm(comm->trace_id, naming->label);
    }
    return error;
}
