#include "intercept/calls/waitall.h"

#include "intercept/calls/polling_wait.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_REQUESTS = 1024 /* each round looks at all of them */
};

struct arrivals {
    struct claim *claim;
    MPI_Status *given;
    MPI_Status *statuses; /* of the last MPI call */
    int *indices;
    bool *are_ended;
};

static bool awaits_upload(const struct operation *operation)
{
    return operation != NULL && operation->active && operation->receive.staging != NULL &&
           operation->trusts_status;
}

static void let_go(struct arrivals *arrivals)
{
    arrivals->claim->completion->call.status = arrivals->given;
    free(arrivals->statuses);
}

/* Without an error, the error field of a status is the program's. */
static void take(struct arrivals *arrivals, int index, const MPI_Status *status, bool has_error)
{
    MPI_Status *given = &arrivals->given[index];
    int kept = given->MPI_ERROR;
    *given = *status;
    given->MPI_ERROR = has_error ? status->MPI_ERROR : kept;
    int error = has_error ? status->MPI_ERROR : MPI_SUCCESS;
    if (error_class_of(error) != MPI_ERR_PENDING) {
        claim_end(arrivals->claim, index, given, error);
    }
    arrivals->are_ended[index] = true;
}

/* An error is to be found in the statuses, so those of earlier rounds must say something too. */
static bool begin_round(struct arrivals *arrivals, int error)
{
    const struct claim *claim = arrivals->claim;
    bool has_error = error_class_of(error) == MPI_ERR_IN_STATUS;
    for (int i = 0; has_error && i < claim->count; i++) {
        bool is_pending =
            !arrivals->are_ended[i] && claim->completion->handles[i] != MPI_REQUEST_NULL;
        arrivals->given[i].MPI_ERROR = is_pending ? MPI_ERR_PENDING : MPI_SUCCESS;
    }
    return has_error;
}

/* Until only one upload is left to come. */
static int take_early(struct arrivals *arrivals, int uploads)
{
    struct claim *claim = arrivals->claim;
    int error = MPI_SUCCESS;
    for (int count = 0; uploads > 1 && error == MPI_SUCCESS && count != MPI_UNDEFINED;) {
        struct completion_call some = {.call = claim->completion->call,
                                       .wanted = WANT_SOME,
                                       .count = claim->count,
                                       .done_count = &count,
                                       .indices = arrivals->indices};
        some.call.status = arrivals->statuses;
        error = wait_for_some(&some);
        bool has_error = begin_round(arrivals, error);
        for (int i = 0; (error == MPI_SUCCESS || has_error) && i < count; i++) {
            uploads -= awaits_upload(claim->operations[arrivals->indices[i]]);
            take(arrivals, arrivals->indices[i], &arrivals->statuses[i], has_error);
        }
    }
    return error;
}

static int take_rest(struct arrivals *arrivals)
{
    struct completion_call *completion = arrivals->claim->completion;
    memset(arrivals->statuses, 0, (size_t)completion->count * sizeof(MPI_Status));
    completion->call.status = arrivals->statuses;
    int error = invoke_polling(completion);
    bool has_error = begin_round(arrivals, error);
    for (int i = 0; (error == MPI_SUCCESS || has_error) && i < completion->count; i++) {
        if (!arrivals->are_ended[i]) {
            take(arrivals, i, &arrivals->statuses[i], has_error);
        }
    }
    return error;
}

/* None, if a receive may get a control message: its slot would be held until the call's end, and
 * its sender might be needed for that end. */
static int count_uploads(const struct claim *claim)
{
    int uploads = 0;
    for (int i = 0; i < claim->count; i++) {
        const struct operation *operation = claim->operations[i];
        if (operation != NULL && protocol_delivers(operation)) {
            return 0;
        }
        uploads += awaits_upload(operation);
    }
    return uploads;
}

bool waitall_try(struct claim *claim, int *error)
{
    struct completion_call *completion = claim->completion;
    size_t count = (size_t)claim->count;
    int uploads = completion->polls || claim->substituted != NULL ? 0 : count_uploads(claim);
    MPI_Status *room = uploads > 1 && count <= MOST_REQUESTS && completion->call.status != NULL
                           ? calloc(count, sizeof(MPI_Status) + sizeof(int) + sizeof(bool))
                           : NULL;
    if (room == NULL) {
        return false;
    }
    struct arrivals arrivals __attribute__((cleanup(let_go))) = {
        claim, completion->call.status, room, (int *)(room + count),
        (bool *)((int *)(room + count) + count)};
    *error = take_early(&arrivals, uploads);
    if (*error == MPI_SUCCESS) {
        *error = take_rest(&arrivals);
    }
    return true;
}
