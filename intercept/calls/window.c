#include "intercept/calls/window.h"

#include "intercept/calls/family.h"
#include "intercept/calls/object_scope.h"
#include "intercept/core/errors.h"
#include "intercept/core/layer.h"
#include "intercept/core/policy.h"
#include "intercept/core/scope.h"
#include "intercept/cuda/allocation.h"
#include "intercept/rma/attributes.h"
#include "intercept/rma/context.h"
#include "intercept/rma/pending.h"
#include "intercept/rma/sync.h"
#include "intercept/rma/window_memory.h"

#include <stdlib.h>

static struct memory classify(const void *base, MPI_Aint size)
{
    return size > 0 ? gpu_classify(base) : (struct memory){.device = -1};
}

static void enter(struct call *call, const struct comm *comm, struct memory memory, MPI_Aint size)
{
    struct trace_call details = call_details(call);
    details.comm = comm != NULL ? comm->trace_id : TRACE_NO_ID;
    details.kind = (uint8_t)memory.kind;
    details.device = (int8_t)memory.device;
    details.bytes = size > 0 ? (uint64_t)size : 0;
    call_enter(call, &details);
}

/* Records the end of whatever the program has left open. */
static void end_in_trace(struct window *window)
{
    pending_abandon(window);
    if (!window_is_traced(window)) {
        return;
    }
    if (window->locked_all) {
        trace_window_unlock(window->trace_id, EVERY_TARGET);
    }
    for (int rank = 0; window->locks > 0 && rank < window->comm->size; rank++) {
        if (window->targets[rank].lock != UNLOCKED) {
            trace_window_unlock(window->trace_id, rank);
        }
    }
    trace_window_destroyed(window->trace_id);
}

/* At the job's end. The program's windows are left to the MPI, but one of ours could abort it. */
static void abandon_window(struct window *window)
{
    end_in_trace(window);
    rma_context_close(window->rma);
}

void windows_abandon(void)
{
    windows_unregister_all(abandon_window);
}

static void record_creation(struct window *window, const struct call *call)
{
    if (trace_is_on && !call->is_internal && window->comm->trace_id != TRACE_NO_ID) {
        window->trace_id = trace_define_window(window->comm->trace_id);
    }
    if (window_is_traced(window)) {
        trace_window_collective_begin();
        trace_window_created(window->trace_id);
        trace_window_collective_end(window->trace_id, OTF2_COLLECTIVE_OP_CREATE_HANDLE);
    }
}

static void drop(struct window **window)
{
    window_release(*window);
}

/* Collective. Whether the window holds GPU memory that is staged, or may come to. */
static bool needs_context(const struct window *window, const struct exposure *own)
{
    if (own->is_dynamic) {
        return (staged_for_any(&layer.staged) & window->families) != 0;
    }
    return layer.staging && holds_for_any(window->comm->handle,
                                          policy_stages(window->families, own->memory, own->base));
}

/* Collective. The MPI cannot take such a window, whatever it makes of other GPU memory, so it is
 * the layer's even if nothing is staged. An error class is yet to be raised. */
static int allocate_if_asked(struct window *window, struct hints *hints, struct exposure *own)
{
    int error = hints_agree(hints, window->comm);
    if (error == MPI_SUCCESS && hints->is_layers) {
        error = window_memory_create(hints, window->comm, &window->window_memory);
    }
    if (window->window_memory != NULL) {
        const struct gpu_mapping *parts = window->window_memory->parts;
        own->base = parts[window->comm->rank].address;
        own->memory = parts[window->comm->rank].memory;
        own->parts = hints->is_shared ? parts : NULL;
    }
    return error;
}

static int make_in_mpi(struct window *window, struct window_call *creation)
{
    if (!window->is_emulated) {
        return call_invoke(&creation->call);
    }
    /* Not MPI_Win_create, which some builds of Open MPI refuse on one rank. */
    void *unused;
    return pmpi.Win_allocate(0, 1, creation->info, creation->call.comm, &unused, creation->made);
}

static bool allocates(const struct window_call *creation)
{
    return creation->flavor == MPI_WIN_FLAVOR_ALLOCATE || creation->flavor == MPI_WIN_FLAVOR_SHARED;
}

/* Collective. Leaves the handle null if it fails; an error has been raised. */
static int make(struct window *window, struct window_call *creation, struct hints *hints,
                struct memory memory)
{
    bool is_dynamic = creation->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    struct exposure own = {creation->base, creation->size, creation->unit,
                           memory,         is_dynamic,     NULL};
    int error = allocates(creation) ? allocate_if_asked(window, hints, &own) : MPI_SUCCESS;
    if (error != MPI_SUCCESS || creation->made == NULL) {
        return call_fail(&creation->call, error);
    }
    bool has_context =
        allocates(creation) ? window->window_memory != NULL : needs_context(window, &own);
    window->is_emulated = has_context && !is_dynamic;
    error = make_in_mpi(window, creation);
    if (error != MPI_SUCCESS || *creation->made == MPI_WIN_NULL) {
        return error;
    }
    /* After the MPI's window, whose making may fail on some ranks alone. */
    error = has_context ? rma_context_create(window->comm, &own, &window->rma) : MPI_SUCCESS;
    if (error != MPI_SUCCESS) {
        pmpi.Win_free(creation->made);
        if (window->window_memory != NULL) {
            window_memory_undo(window->window_memory, window->comm);
        }
        return call_fail(&creation->call, error);
    }
    if (window->window_memory != NULL) {
        *(void **)creation->base = own.base;
    }
    window->handle = *creation->made;
    return MPI_SUCCESS;
}

/* The other ranks cannot be told of a refusal and would wait, so the window is made all the same.
 */
static int make_on_host(struct window *window, struct window_call *creation, bool is_refused)
{
    if (is_refused && creation->flavor == MPI_WIN_FLAVOR_CREATE) {
        creation->base = window->host_memory = calloc((size_t)creation->size, 1);
        creation->size = creation->base != NULL ? creation->size : 0;
    }
    int error = call_invoke(&creation->call);
    if (error == MPI_SUCCESS && creation->made != NULL) {
        window->handle = *creation->made;
    }
    return error;
}

static int refuse_gpu_memory(const struct call *call)
{
    log_error("this window cannot hold GPU memory, since it has ranks of another job that is not "
              "known to run under mpiferry with the same --stage; give it host memory");
    return call_fail(call, MPI_ERR_UNSUPPORTED_OPERATION);
}

static struct hints hints_of(const struct window_call *creation)
{
    struct hints hints = {.size = creation->size,
                          .unit = creation->unit,
                          .is_shared = creation->flavor == MPI_WIN_FLAVOR_SHARED,
                          .has_outputs = creation->base != NULL && creation->made != NULL};
    if (allocates(creation)) {
        hints_read(&hints, creation->info);
    }
    return hints;
}

static bool has_bad_arguments(const struct window_call *creation)
{
    bool is_dynamic = creation->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    return creation->made == NULL || (!is_dynamic && (creation->size < 0 || creation->unit <= 0));
}

int on_win_create(struct window_call *creation)
{
    struct call *call = &creation->call;
    struct comm *comm;
    int error = comm_find(call->comm, &comm);
    bool is_programs = creation->flavor == MPI_WIN_FLAVOR_CREATE;
    struct hints hints = comm != NULL ? hints_of(creation) : (struct hints){0};
    struct memory memory = hints.is_layers ? gpu_memory_of_thread() : (struct memory){0};
    if (memory.context == NULL) {
        memory = classify(is_programs ? creation->base : NULL, creation->size);
    }
    enter(call, comm, memory, creation->size);
    bool is_for_mpi_to_refuse =
        comm == NULL || comm->is_inter || (!hints.is_layers && has_bad_arguments(creation));
    if (error != MPI_SUCCESS || is_for_mpi_to_refuse) {
        return error != MPI_SUCCESS ? error : call_invoke(call);
    }
    struct window *window __attribute__((cleanup(drop))) = window_new(comm);
    if (window == NULL || !memory_sync(call, memory)) {
        return call_fail(call, window == NULL ? MPI_ERR_NO_MEM : MPI_ERR_OTHER);
    }
    if (creation->made != NULL) {
        *creation->made = MPI_WIN_NULL;
    }
    window->scope = scope_of_new_object(call, comm);
    window->flavor = creation->flavor;
    window->families = families_of_window(creation->flavor);
    window->may_lack_layer = !comm_has_layer_throughout(comm);
    bool is_refused = window->may_lack_layer &&
                      (hints.is_layers || policy_stages(window->families, memory, creation->base));
    error = window->may_lack_layer ? make_on_host(window, creation, is_refused)
                                   : make(window, creation, &hints, memory);
    if (window->handle == MPI_WIN_NULL) {
        return error;
    }
    if (!window_register(window)) {
        return call_fail(call, error_out_of_memory());
    }
    window_hold(window);

    record_creation(window, call);
    return is_refused ? refuse_gpu_memory(call) : MPI_SUCCESS;
}

int on_win_free(struct window_call *release)
{
    struct call *call = &release->call;
    struct window *window = release->made != NULL ? window_find(*release->made) : NULL;
    call_enter_plainly(call);
    if (window == NULL) {
        return call_invoke(call);
    }
    call->win = window->handle;
    if (window->is_emulated && (window->locks > 0 || window->started.open || window->posted.open)) {
        return call_fail(call, epoch_error("a window is freed while an epoch is open"));
    }
    scope_note_collective(call, window->scope);
    rma_context_unmap(window->rma,
                      window->window_memory != NULL ? window->window_memory->mapping_count : NULL);
    if (window->window_memory != NULL) {
        window_memory_recall(window->window_memory);
    }
    if (window->is_emulated) {
        /* No owner may free what is still mapped, and MPI_Win_free need not wait for all ranks. */
        pmpi.Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    }
    if (window->window_memory != NULL) {
        /* Until that fence, this rank's helper may have served accesses through the mappings. */
        window_memory_unmap(window->window_memory);
        pmpi.Win_fence(MPI_MODE_NOSUCCEED, window->handle);
    }
    int error = call_invoke(call);
    if (error != MPI_SUCCESS || *release->made != MPI_WIN_NULL) {
        return error;
    }
    if (window_is_traced(window)) {
        trace_window_collective_begin();
    }
    pending_complete(window, EVERY_TARGET, UINT64_MAX, call);
    end_in_trace(window);
    if (window_is_traced(window)) {
        trace_window_collective_end(window->trace_id, OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
    }
    rma_context_destroy(window->rma);
    window_memory_free(window->window_memory);
    free(window->host_memory);
    window_unregister(window);
    return MPI_SUCCESS;
}

static bool is_layers_dynamic(const struct window *window)
{
    return window != NULL && window->rma != NULL && !window->is_emulated;
}

int on_win_attach(struct window_call *attach)
{
    struct call *call = &attach->call;
    struct memory memory = classify(attach->base, attach->size);
    enter(call, NULL, memory, attach->size);
    struct window *window = window_find(call->win);
    if (window != NULL && window->may_lack_layer &&
        policy_stages(window->families, memory, attach->base)) {
        return refuse_gpu_memory(call);
    }
    if (!is_layers_dynamic(window) || attach->size <= 0) {
        return call_invoke(call);
    }
    int error = memory_is_on_gpu(memory) ? MPI_SUCCESS : call_invoke(call);
    if (error != MPI_SUCCESS) {
        return error;
    }
    struct exposure attached = {attach->base, attach->size, 1, memory, true, NULL};
    error = memory_sync(call, memory) ? rma_context_attach(window->rma, call->win, &attached)
                                      : MPI_ERR_OTHER;
    return error == MPI_SUCCESS ? error : call_fail(call, error);
}

int on_win_detach(struct window_call *detach)
{
    struct call *call = &detach->call;
    call_enter_plainly(call);
    struct window *window = window_find(call->win);
    bool was_on_gpu = is_layers_dynamic(window) && rma_context_detach(window->rma, detach->base);
    return was_on_gpu ? MPI_SUCCESS : call_invoke(call);
}

int on_win_get_attr(struct window_call *query)
{
    int error = call_invoke(&query->call);
    struct window_attribute own;
    if (error == MPI_SUCCESS && window_attribute(query->call.win, query->key, &own) &&
        query->value != NULL && query->found != NULL) {
        *(void **)query->value = own.for_c;
        *query->found = 1;
    }
    return error;
}

/* What MPI_PROC_NULL stands for. */
static int first_rank_with_memory(const struct rma_context *rma)
{
    for (int rank = 0; rank < rma->size; rank++) {
        if (rma->peers[rank].size > 0 && rma_context_address_of(rma, rank) != NULL) {
            return rank;
        }
    }
    return 0;
}

int on_win_shared_query(struct window_call *query)
{
    struct call *call = &query->call;
    const struct window *window = window_find(call->win);
    if (window == NULL || window->window_memory == NULL) {
        return call_invoke(call);
    }
    const struct rma_context *rma = window->rma;
    int rank = query->rank == MPI_PROC_NULL ? first_rank_with_memory(rma) : query->rank;
    if (!window_has_rank(window, rank)) {
        return call_fail(call, target_error(window, rank));
    }
    if (query->size_of_rank == NULL || query->unit_of_rank.values == NULL || query->base == NULL) {
        log_error("MPI_Win_shared_query is given a null pointer for one of its results");
        return call_fail(call, MPI_ERR_ARG);
    }
    void *address = rma_context_address_of(rma, rank);
    *(void **)query->base = address;
    *query->size_of_rank = address != NULL ? rma->peers[rank].size : 0;
    if (query->unit_of_rank.width == sizeof(int)) {
        *(int *)query->unit_of_rank.values = (int)rma->peers[rank].unit;
    } else {
        *(MPI_Aint *)query->unit_of_rank.values = rma->peers[rank].unit;
    }
    return MPI_SUCCESS;
}

int on_win_set_name(struct window_call *naming)
{
    call_enter_plainly(&naming->call);
    int error = call_invoke(&naming->call);
    struct window *window = window_find(naming->call.win);
    if (error == MPI_SUCCESS && naming->name != NULL && window != NULL &&
        window_is_traced(window)) {
        trace_name_window(window->trace_id, naming->name);
    }
    return error;
}
