#include "intercept/calls/completion.h"

#include "intercept/calls/patient_wait.h"
#include "intercept/stage/errors.h"
#include "intercept/stage/requests.h"
#include "intercept/stage/scope.h"
#include "intercept/stage/shortcut/route.h"
#include "intercept/stage/shortcut/truncation.h"

#include <stdlib.h>
#include <string.h>

enum {
    FEW = 16
};

/* An operation that this call has ended. */
struct ended {
    struct operation *operation;
    MPI_Status *status;
    int error;     /* that the MPI could not see */
    bool copies;   /* so a failure of the batch may be its own */
    bool is_freed; /* with the claim */
};

/* The operations of one call's requests. */
struct claim {
    struct completion_call *completion;
    int count;
    struct operation **operations; /* by the handles' index; null once ended */
    struct ended *ended;
    int ended_count;
    MPI_Status *statuses; /* for a program that ignores them */
    struct gpu_batch batch;
    bool has_own_errors;
    MPI_Request *substituted; /* the handles as the MPI gets them, if some are not the program's */
    void *heap;
    struct operation *few_operations[FEW];
    struct ended few_ended[FEW];
    MPI_Status few_statuses[FEW];
};

static bool claim_make_room(struct claim *claim, size_t count)
{
    if (count <= FEW) {
        claim->operations = claim->few_operations;
        claim->ended = claim->few_ended;
        claim->statuses = claim->few_statuses;
        return true;
    }
    claim->heap =
        malloc(count * (sizeof *claim->operations + sizeof *claim->ended + sizeof(MPI_Status)));
    claim->operations = claim->heap;
    claim->ended = (struct ended *)(claim->operations + count);
    claim->statuses = (MPI_Status *)(claim->ended + count);
    return claim->heap != NULL;
}

/* Also runs when an error handler throws. */
static void claim_release(struct claim *claim)
{
    /* First, since the next loop may free the persistent ones among them. */
    for (int i = 0; i < claim->ended_count; i++) {
        if (claim->ended[i].is_freed) {
            operation_free(claim->ended[i].operation);
        }
    }
    for (int i = 0; i < claim->count; i++) {
        struct operation *operation = claim->operations[i];
        /* Open MPI frees every request that has failed, even those that it does not report. */
        if (operation != NULL && claim->completion->handles[i] == MPI_REQUEST_NULL) {
            if (operation->persistent) {
                requests_remove(operation);
            }
            if (operation->active) {
                operation_end_unseen(operation, MPI_ERR_OTHER);
            }
            operation_free(operation);
            claim->operations[i] = NULL;
        }
    }
    requests_unclaim(claim->operations, claim->count);
    free(claim->substituted);
    free(claim->heap);
}

/* Returns the error that the MPI could not see. After MPI_Request_get_status the program is given
 * the same status once more, so a correction of it stays. */
static int report_landing(struct claim *claim, struct operation *operation, MPI_Status *status)
{
    struct landing *landing = operation->landing;
    int error = landing_correct(landing, status);
    landing->corrects_status &= claim->completion->keeps_requests;
    return error;
}

static void end(struct claim *claim, int index, MPI_Status *status, int error)
{
    struct operation *operation =
        index >= 0 && index < claim->count ? claim->operations[index] : NULL;
    if (operation == NULL || !(operation->active || operation->landing != NULL) ||
        (operation->writes_when_freed && claim->completion->handles[index] != MPI_REQUEST_NULL)) {
        return;
    }
    struct ended ended = {operation, status, .is_freed = !operation->persistent};
    if (operation->active) {
        ended.copies =
            operation->parcel != NULL || operation->receive != NULL || operation->landing != NULL;
        operation_end(operation, NULL, status, error, &claim->batch);
        call_took(&claim->completion->call, operation_receive_path(operation));
    }
    if (operation->landing != NULL) {
        ended.error = report_landing(claim, operation, status);
        ended.is_freed &= !operation->landing->corrects_status;
        claim->has_own_errors |= ended.error != MPI_SUCCESS;
    }
    claim->ended[claim->ended_count++] = ended;
    if (ended.is_freed) {
        claim->operations[index] = NULL;
    }
}

static bool has_many_statuses(const struct completion_call *completion)
{
    return completion->wanted == WANT_SOME || completion->wanted == WANT_ALL;
}

static int reported_count(const struct completion_call *completion)
{
    if (completion->wanted == WANT_SOME) {
        return *completion->done_count == MPI_UNDEFINED ? 0 : *completion->done_count;
    }
    return completion->wanted == WANT_ALL ? completion->count : 1;
}

static bool found_nothing(const struct completion_call *completion)
{
    return completion->polls &&
           (completion->wanted == WANT_SOME ? *completion->done_count == 0 : !*completion->flag);
}

static void end_reported(struct claim *claim, int error)
{
    const struct completion_call *completion = claim->completion;
    int class = error_class_of(error);
    bool errors_in_statuses = class == MPI_ERR_IN_STATUS && has_many_statuses(completion);
    /* After any other error the outputs mean nothing. */
    if (class != MPI_SUCCESS && class != MPI_ERR_TRUNCATE && !errors_in_statuses) {
        return;
    }
    int count = reported_count(completion);
    for (int i = 0; i < count; i++) {
        MPI_Status *status = &completion->call.status[i];
        int own_error = errors_in_statuses ? status->MPI_ERROR : error;
        if (error_class_of(own_error) != MPI_ERR_PENDING) {
            end(claim, completion->indices != NULL ? completion->indices[i] : i, status, own_error);
        }
    }
}

/* The copies were awaited together, so each of them counts as failed if one did. */
static int raise_own_errors(struct claim *claim, int error, bool copies_failed)
{
    const struct completion_call *completion = claim->completion;
    bool many = has_many_statuses(completion);
    for (int i = 0; many && error == MPI_SUCCESS && i < reported_count(completion); i++) {
        completion->call.status[i].MPI_ERROR = MPI_SUCCESS;
    }
    const struct ended *failed = NULL;
    for (int i = claim->ended_count - 1; i >= 0; i--) {
        struct ended *ended = &claim->ended[i];
        ended->error = copies_failed && ended->copies ? MPI_ERR_OTHER : ended->error;
        if (ended->error != MPI_SUCCESS) {
            failed = ended;
            ended->status->MPI_ERROR = ended->error;
        }
    }
    if (error != MPI_SUCCESS || failed == NULL) {
        return error;
    }
    if (failed->error != MPI_ERR_TRUNCATE) {
        return operation_fail(failed->operation, many ? MPI_ERR_IN_STATUS : failed->error);
    }
    const struct comm *comm = failed->operation->comm;
    return truncation_raise(comm != NULL ? comm->handle : MPI_COMM_NULL,
                            many                         ? TRUNCATED_IN_STATUS
                            : completion->keeps_requests ? TRUNCATED_IN_GET_STATUS
                                                         : TRUNCATED_IN_COMPLETION);
}

static int invoke(struct completion_call *completion)
{
    int error =
        offers_are_about() ? invoke_among_offers(completion) : call_invoke(&completion->call);
    completion->call.found_nothing = error == MPI_SUCCESS && found_nothing(completion);
    return error;
}

/* Undoes the substitution, also when an error handler throws. */
struct substitution {
    struct claim *claim;
    MPI_Request *requests;
    const MPI_Request *handles;
    MPI_Request handle;
};

static void restore_handles(struct substitution *before)
{
    struct claim *claim = before->claim;
    struct completion_call *completion = claim->completion;
    for (int i = 0; i < claim->count; i++) {
        struct operation *operation = claim->operations[i];
        if (operation != NULL && operation->has_substitute) {
            operation->has_substitute = claim->substituted[i] != MPI_REQUEST_NULL;
        } else if (!completion->keeps_requests) {
            before->requests[i] = claim->substituted[i];
        }
    }
    completion->call.request = before->requests;
    completion->handles = before->handles;
    completion->handle = before->handle;
}

static int invoke_with_substitutes(struct claim *claim)
{
    struct completion_call *completion = claim->completion;
    for (int i = 0; i < claim->count; i++) {
        const struct operation *operation = claim->operations[i];
        claim->substituted[i] = operation != NULL && operation->has_substitute
                                    ? operation->substitute
                                    : completion->handles[i];
    }
    /* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): it does not follow cleanups */
    struct substitution before __attribute__((cleanup(restore_handles))) = {
        claim, completion->call.request, completion->handles, completion->handle};
    completion->handles = completion->call.request = claim->substituted;
    completion->handle = claim->substituted[0];
    return invoke(completion);
}

/* Returns whether any has a substitute. */
static bool urge_parcels(const struct claim *claim)
{
    bool has_substitutes = false;
    for (int i = 0; i < claim->count; i++) {
        const struct operation *operation = claim->operations[i];
        if (operation != NULL && operation->parcel != NULL) {
            offers_urge(operation->parcel);
        }
        has_substitutes |= operation != NULL && operation->has_substitute;
    }
    return has_substitutes;
}

static int complete_claimed(struct claim *claim)
{
    struct completion_call *completion = claim->completion;
    struct call *call = &completion->call;
    bool many = has_many_statuses(completion);
    if (call->status == MPI_STATUS_IGNORE) { /* MPI_STATUSES_IGNORE is the same in both MPIs */
        call->status = claim->statuses;
        /* Some requests leave their status untouched. */
        memset(call->status, 0, (many ? (size_t)claim->count : 1) * sizeof(MPI_Status));
    }
    if (node.is_keen && urge_parcels(claim) &&
        (claim->substituted = malloc((size_t)claim->count * sizeof(MPI_Request))) == NULL) {
        return call_fail(call, error_out_of_memory());
    }
    int error = claim->substituted != NULL ? invoke_with_substitutes(claim) : invoke(completion);
    if (call->found_nothing) {
        return error;
    }
    end_reported(claim, error);
    bool copies_failed = !gpu_await(&claim->batch);
    return copies_failed || claim->has_own_errors ? raise_own_errors(claim, error, copies_failed)
                                                  : error;
}

static int complete(struct completion_call *completion)
{
    struct call *call = &completion->call;
    call_enter_plainly(call);
    if (node.is_keen) {
        route_end_burst();
    }
    if (!requests_exist() || completion->count <= 0 || completion->handles == NULL) {
        return invoke(completion);
    }
    /* Its arrays are left uninitialised. */
    struct claim claim __attribute__((cleanup(claim_release)));
    memset(&claim, 0, offsetof(struct claim, few_operations));
    claim.completion = completion;
    if (!claim_make_room(&claim, (size_t)completion->count)) {
        return call_fail(call, error_out_of_memory());
    }
    if (requests_claim(completion->handles, completion->count, claim.operations) == 0) {
        return invoke(completion);
    }
    claim.count = completion->count;
    return complete_claimed(&claim);
}

int on_completion(struct completion_call *completion)
{
    completion->handles = completion->call.request;
    return complete(completion);
}

/* The operation ends here, so the program's later wait finds nothing more to do. */
int on_get_status(struct completion_call *completion)
{
    completion->keeps_requests = true;
    if (completion->wanted == WANT_ONE) {
        completion->handles = &completion->handle;
    } else if (completion->handles == NULL) {
        completion->handles = completion->call.request;
    }
    return complete(completion);
}
