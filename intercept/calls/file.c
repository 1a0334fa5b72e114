#include "intercept/calls/file.h"

#include "intercept/calls/family.h"
#include "intercept/calls/object_scope.h"
#include "intercept/core/datatype_contents.h"
#include "intercept/core/errors.h"
#include "intercept/core/flatten.h"
#include "intercept/core/handle_map.h"
#include "intercept/core/policy.h"
#include "intercept/core/scope.h"
#include "intercept/io/cufile_handles.h"
#include "intercept/io/file_ranks.h"
#include "intercept/io/protocols.h"
#include "intercept/io/read_bounds.h"
#include "intercept/mpi/quirks.h"

#include <string.h>
#include <strings.h>

/* A file has at most one split collective in progress. */
static HANDLE_MAP(split_by_file);

/* The values are not pointers but packed scopes, which are never 0. */
static HANDLE_MAP(scope_by_file);

static void note_collective(const struct call *call, MPI_File file)
{
    uint64_t packed = (uintptr_t)handle_get(&scope_by_file, (uintptr_t)file);
    scope_note_collective(call, (struct matching_scope){low_half(packed), high_half(packed)});
}

int on_file_collective(struct file_call *change)
{
    call_enter_plainly(&change->call);
    note_collective(&change->call, change->call.file);
    return call_invoke(&change->call);
}

int on_file_open(struct file_call *opening)
{
    struct call *call = &opening->call;
    call_enter_plainly(call);
    struct comm *comm;
    int error = comm_find(call->comm, &comm);
    if (error != MPI_SUCCESS) {
        return error;
    }
    struct matching_scope scope = scope_of_new_object(call, comm);
    struct file_ranks *ranks = file_ranks_new(comm);
    error = call_invoke(call);
    MPI_File file =
        error == MPI_SUCCESS && opening->handle != NULL ? *opening->handle : MPI_FILE_NULL;
    if (file != MPI_FILE_NULL) {
        /* First, so that no other rank can have gone on to rename the file. */
        cufile_handle_open(file, opening->name, opening->access_mode);
    }
    if (file != MPI_FILE_NULL && scope.object != 0 &&
        !handle_put(&scope_by_file, (uintptr_t)file,
                    (void *)(uintptr_t)pack_halves(scope.comm, scope.object))) {
        matching_give_up(MATCHING_LOST);
    }
    file_ranks_join(ranks, file);
    return error;
}

int on_file_close(struct file_call *closing)
{
    call_enter_plainly(&closing->call);
    if (closing->handle != NULL) {
        note_collective(&closing->call, *closing->handle);
        handle_take(&scope_by_file, (uintptr_t)*closing->handle);
        cufile_handle_close(*closing->handle);
        file_ranks_leave(*closing->handle);
    }
    return call_invoke(&closing->call);
}

/* A view's type need not come back committed, so datatype_hold cannot take it. */
static bool leaves_gaps(MPI_Datatype pattern, const struct type_facts *facts)
{
    struct datatype type = {.facts = *facts};
    bool is_contiguous = facts->true_lower == 0 && facts->size == facts->extent &&
                         (contents_is_predefined(pattern) || flatten(pattern, &type)) &&
                         type.layout == NULL;
    layout_release(type.layout);
    return !is_contiguous;
}

/* Whether the MPI sees gaps in its staging buffer too: other types with gaps are packed. */
static bool stays_uneven(MPI_Datatype type)
{
    struct type_facts facts;
    if (!datatype_facts(type, &facts)) {
        return true;
    }
    return facts.size == facts.extent ? facts.true_lower != 0 : contents_is_predefined(type);
}

/* An error has been through the file's handler. */
static int ask_for_view(MPI_File file, struct file_view *view, bool *is_native)
{
    MPI_Datatype element;
    MPI_Datatype pattern;
    char representation[MPI_MAX_DATAREP_STRING] = "";
    int error = pmpi.File_get_view(file, &view->displacement, &element, &pattern, representation);
    if (error == MPI_SUCCESS && representation[0] != '\0') {
        struct type_facts facts;
        MPI_Count element_size = 0;
        bool has_data = contents_measure(pattern, &facts) && facts.size > 0;
        pmpi.Type_size_x(element, &element_size);
        *is_native = strcasecmp(representation, "native") == 0;
        view->element_size = *is_native && has_data ? (uint64_t)element_size : 0;
        view->has_gaps = !has_data || leaves_gaps(pattern, &facts);
        contents_drop_type(element);
        contents_drop_type(pattern);
    }
    return error;
}

static int make_plan(struct plan *plan, struct file_call *transfer)
{
    struct call *call = &transfer->call;
    struct use *use = use_of_transfer(plan, transfer);
    *use = (transfer->reads ? use_for_writing : use_for_reading)(&transfer->data, 1);
    plan->families = families_of_transfer(transfer);
    plan_enter(plan, call, TRACE_NOBODY, TRACE_NOBODY);
    if (!transfer->alone) {
        note_collective(call, call->file);
    }
    if (!layer.staging || !memory_is_on_gpu(use->memory) || call->file == MPI_FILE_NULL) {
        return MPI_SUCCESS;
    }
    bool is_native = true;
    int error = ask_for_view(call->file, &transfer->view, &is_native);
    if (!is_native && use->is_passed_on) {
        plan->families |= FAMILY_BIT(OTHER);
        policy_apply(plan);
    }
    if (use->is_passed_on) {
        return error;
    }
    use->keeps_layout = !is_native;
    /* Only the simplest reads say truly how much they wrote. An ordered one may count rubbish past
     * the end of the file, but has then written that too. */
    plan->operation.trusts_status = transfer->reads &&
                                    (transfer->alone || transfer->shares_pointer) &&
                                    call->mode == CALL_BLOCKING && is_native &&
                                    !transfer->view.has_gaps && !stays_uneven(transfer->data.type);
    plan->operation.writes_when_freed =
        quirks.converts_reads_when_freed && transfer->reads && !is_native;
    return error;
}

int on_transfer(struct file_call *transfer)
{
    PLAN(plan, &transfer->call);
    int error = make_plan(&plan, transfer);
    return error == MPI_SUCCESS ? transfer_run(&plan, transfer) : error;
}

static void drop(struct operation **operation)
{
    if (*operation != NULL) {
        operation_free(*operation);
    }
}

int on_split_begin(struct file_call *transfer)
{
    struct call *call = &transfer->call;
    PLAN(plan, call);
    transfer->is_split = true;
    int error = make_plan(&plan, transfer);
    if (error == MPI_SUCCESS) {
        error = transfer_prepare(&plan, transfer);
    }
    if (error != MPI_SUCCESS || !operation_is_staged(&plan.operation)) {
        return error != MPI_SUCCESS ? error : call_invoke(call);
    }
    /* If one is in progress, the MPI refuses this one with a class of its own. */
    bool is_second = handle_get(&split_by_file, (uintptr_t)call->file) != NULL;
    struct operation *operation = plan_detach(&plan, call);
    /* Now, since the staging buffer must not be lost once the MPI has it. */
    if (operation == NULL ||
        (!is_second && !handle_put(&split_by_file, (uintptr_t)call->file, operation))) {
        drop(&operation);
        return call_fail(call, error_out_of_memory());
    }
    operation->state = transfer->data.buffer;
    error = call_invoke(call);
    if (is_second || error != MPI_SUCCESS) {
        operation = is_second ? operation : handle_take(&split_by_file, (uintptr_t)call->file);
        drop(&operation);
    }
    return error;
}

int on_split_end(struct file_call *transfer)
{
    struct call *call = &transfer->call;
    call_enter_plainly(call);
    struct operation *operation __attribute__((cleanup(drop))) =
        handle_take(&split_by_file, (uintptr_t)call->file);
    if (operation == NULL) {
        return call_invoke(call);
    }
    transfer->data.buffer = operation->state;
    MPI_Status own_status = {0};
    MPI_Status *given = call->status;
    call->status = given != MPI_STATUS_IGNORE ? given : &own_status;
    int error = call_invoke(call);
    struct batch batch = {0};
    operation_end(operation, call, call->status, error, &batch);
    call->status = given;
    call_took(call, staging_path(operation->send.staging != NULL ? operation->send.staging
                                                                 : operation->receive.staging));
    bool is_sound = batch_wait(&batch) && (error != MPI_SUCCESS || upload_past_bounds(operation));
    return is_sound ? error : call_fail(call, MPI_ERR_OTHER);
}
