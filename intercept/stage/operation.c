#include "intercept/stage/operation.h"

#include "common/settings.h"
#include "intercept/stage/errors.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/orphans.h"
#include "intercept/stage/tally.h"
#include "trace/gpu_recorder.h"

#include <stdlib.h>
#include <string.h>

void operation_init(struct operation *operation, const struct call *call)
{
    *operation = (struct operation){
        .persistent = call->mode == CALL_PERSISTENT,
        .most_written = UINT64_MAX,
        .win = call->win,
        .file = call->file,
    };
}

void operation_clear(struct operation *operation)
{
    if (operation->on_end != NULL) {
        operation->on_end(operation->state, false);
    }
    if (operation->send_half != NULL) {
        orphans_adopt(operation->send_half);
    }
    parcel_free(operation->parcel);
    landing_free(operation->landing);
    if (operation->is_unready) {
        node_forget_unready();
    }
    if (operation->has_substitute && operation->substitute != MPI_REQUEST_NULL) {
        pmpi.Request_free(&operation->substitute);
    }
    free(operation->order);
    staging_destroy(operation->send);
    staging_destroy(operation->receive);
    comm_release(operation->comm);
    free(operation->partitions);
}

/* Unstaged operations come and go by the million, so they are kept for reuse. */
enum {
    MOST_SPARES = 256
};

static struct operation *spares;
static int spare_count;
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;

struct operation *operation_new_unstaged(void)
{
    layer_lock(&spares_lock);
    struct operation *operation = spares;
    if (operation != NULL) {
        spares = operation->next;
        spare_count--;
    }
    layer_unlock(&spares_lock);
    if (operation == NULL && (operation = malloc(sizeof *operation)) != NULL) {
        *operation = (struct operation){
            .is_reusable = true, .trusts_status = true, .win = MPI_WIN_NULL, .file = MPI_FILE_NULL};
    }
    if (operation != NULL) {
        operation->active = true;
    }
    return operation;
}

static bool keep_as_spare(struct operation *operation)
{
    layer_lock(&spares_lock);
    bool has_room = spare_count < MOST_SPARES;
    if (has_room) {
        operation->next = spares;
        spares = operation;
        spare_count++;
    }
    layer_unlock(&spares_lock);
    return has_room;
}

void operation_free(struct operation *operation)
{
    if (operation->is_reusable && operation->is_unready) {
        node_forget_unready();
        comm_release(operation->comm);
        operation->is_unready = false;
        operation->comm = NULL;
    }
    if (!operation->is_reusable || !keep_as_spare(operation)) {
        operation_clear(operation);
        free(operation);
    }
}

void operation_end_unstaged(struct operation *operation, const MPI_Status *status, int error)
{
    struct events *events = &operation->events;
    if (events_exist(events)) {
        struct outcome outcome = outcome_of(status, error, false, events->receives);
        events_end(events, false, &outcome);
    }
    operation_free(operation);
}

void operation_describe(const struct operation *operation, struct trace_call *details)
{
    for (size_t i = 0; i < COUNT_OF(operation->memories); i++) {
        struct memory memory = operation->memories[i];
        if (memory.kind > details->kind) {
            details->kind = (uint8_t)memory.kind;
            details->device = (int8_t)memory.device;
            details->bytes = operation->sizes[i];
        }
    }
}

bool memory_meet(const struct call *call, struct memory memory)
{
    if (!memory_is_on_gpu(memory)) {
        return true;
    }
    if (settings.sync > SYNC_NONE && !gpu_await_program(memory)) {
        return false;
    }
    if (settings.gpu_activity && call->recorded && gpu_program_is_busy(memory)) {
        trace_unfinished_work(memory.device);
    }
    return true;
}

static bool is_mixed(const struct staging *staging)
{
    return staging != NULL && staging->mixed;
}

bool operation_meet(const struct operation *operation, const struct call *call)
{
    const struct memory *memories = operation->memories;
    /* The members of a type may lie on several GPUs. */
    if (settings.sync > SYNC_NONE && (is_mixed(operation->send) || is_mixed(operation->receive)) &&
        !gpu_await_program_everywhere()) {
        return false;
    }
    return memory_meet(call, memories[0]) &&
           (memories[1].context == memories[0].context || memory_meet(call, memories[1]));
}

enum path operation_receive_path(const struct operation *operation)
{
    if (operation->landing != NULL && operation->landing->pickup.card != NULL) {
        return operation->landing->pickup.path;
    }
    bool is_staged = operation->receive != NULL &&
                     (operation->landing == NULL || memory_is_on_gpu(operation->memories[1]));
    return is_staged ? staging_path(operation->receive) : PATH_NONE;
}

static void note_buffers(const struct operation *operation, struct call *call)
{
    const struct staging *stagings[] = {operation->send, operation->receive};
    for (size_t i = 0; i < COUNT_OF(stagings); i++) {
        if (i == 0 && operation->parcel != NULL) {
            call_took(call, operation->parcel->path);
        } else if (stagings[i] != NULL && memory_is_on_gpu(operation->memories[i])) {
            call_took(call, staging_path(stagings[i]));
        } else if (operation->memories[i].kind != MEMORY_NONE) {
            call_took(call, PATH_DIRECT);
        }
        if (!call->is_internal) {
            tally_add(operation->memories[i].kind, operation->sizes[i]);
        }
    }
}

void operation_prepare(struct operation *operation, struct call *call, struct gpu_batch *batch)
{
    note_buffers(operation, call);
    if (operation->partitions != NULL) {
        /* Its data are read partition by partition, as they are marked ready. */
        memset(operation->partitions->delivered, 0, (size_t)operation->partitions->count);
    } else {
        staging_download(operation->parcel == NULL ? operation->send : NULL, ALL_BYTES, batch);
        staging_download(operation->receive, ALL_BYTES, batch);
    }
}

void operation_begin(struct operation *operation, const struct call *call)
{
    staging_lay_out(operation->send);
    staging_lay_out(operation->receive);
    if (operation->trusts_status && operation->receive != NULL) {
        staging_mark(operation->receive);
    }
    if (operation->landing != NULL) {
        landing_open(operation->landing);
    }
    operation->active = true;
    if (call->recorded) {
        events_begin(&operation->events, call->mode == CALL_BLOCKING);
    }
}

struct byte_range partition_range(const struct partitions *partitions, int first, int last)
{
    return (struct byte_range){(uint64_t)first * partitions->bytes_each,
                               ((uint64_t)last + 1) * partitions->bytes_each};
}

/* A partition that the program has been told of may have been changed by it since. */
static void upload_other_partitions(struct operation *operation, struct gpu_batch *batch)
{
    struct partitions *partitions = operation->partitions;
    pthread_mutex_lock(&partitions->lock);
    for (int first = 0; first < partitions->count; first++) {
        int end = first;
        while (end < partitions->count && !partitions->delivered[end]) {
            partitions->delivered[end++] = true;
        }
        if (end > first) {
            staging_upload(operation->receive, partition_range(partitions, first, end - 1), batch);
            first = end;
        }
    }
    batch->failed = !gpu_await(batch);
    pthread_mutex_unlock(&partitions->lock);
}

static void upload(struct operation *operation, uint64_t bytes, struct gpu_batch *batch)
{
    if (operation->partitions != NULL) {
        upload_other_partitions(operation, batch);
    } else {
        uint64_t end = bytes < operation->most_written ? bytes : operation->most_written;
        staging_upload(operation->receive, (struct byte_range){0, end}, batch);
    }
}

bool operation_send_parcel(struct operation *operation, MPI_Request *request)
{
    bool is_sound = parcel_send(operation->parcel, request);
    if (operation->parcel->request == MPI_REQUEST_NULL) {
        parcel_free(operation->parcel);
        operation->parcel = NULL;
    }
    return is_sound;
}

void operation_deliver(struct operation *operation, struct gpu_batch *batch)
{
    if (operation->landing == NULL ||
        !landing_close(operation->landing, NULL, MPI_SUCCESS, batch)) {
        upload(operation, UINT64_MAX, batch);
    }
    operation->most_written = 0;
}

int operation_end(struct operation *operation, const struct call *call, MPI_Status *status,
                  int error, struct gpu_batch *batch)
{
    bool is_fetched = false;
    int own_error = MPI_SUCCESS;
    if (operation->landing != NULL) {
        is_fetched = landing_close(operation->landing, operation->trusts_status ? status : NULL,
                                   error, batch);
        own_error = landing_correct(operation->landing, status);
        error = error == MPI_SUCCESS ? own_error : error;
    }
    if (operation->parcel != NULL) {
        batch->failed |= operation->parcel->has_failed;
        parcel_free(operation->parcel);
        operation->parcel = NULL;
    }
    bool blocking = call != NULL && call->mode == CALL_BLOCKING;
    struct outcome outcome = outcome_of(operation->trusts_status ? status : NULL, error, blocking,
                                        operation->receive != NULL || operation->events.receives);
    if (!blocking || call->recorded) {
        events_end(&operation->events, blocking, &outcome);
    }
    if (outcome.happened && operation->receive != NULL && !is_fetched &&
        !(outcome.truncated && outcome.status && staging_is_still_marked(operation->receive))) {
        upload(operation, outcome.status != NULL ? outcome.bytes : UINT64_MAX, batch);
    }
    operation->active = false;
    if (operation->on_end != NULL) {
        operation->on_end(operation->state, outcome.happened);
        operation->on_end = NULL;
    }
    return own_error;
}

void operation_end_unseen(struct operation *operation, int error)
{
    struct gpu_batch batch = {0};
    operation_end(operation, NULL, NULL, error, &batch);
    gpu_await(&batch);
}

int operation_fail(const struct operation *operation, int error)
{
    struct call owner = {
        .comm = operation->comm != NULL ? operation->comm->handle : MPI_COMM_NULL,
        .win = operation->win,
        .file = operation->file,
    };
    return call_fail(&owner, error);
}
