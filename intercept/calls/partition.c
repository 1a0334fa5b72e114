#include "intercept/calls/partition.h"

#include "intercept/core/requests.h"
#include "intercept/core/scope.h"

static struct operation *find_active(MPI_Request request)
{
    struct operation *operation = requests_find_persistent(request);
    return operation != NULL && operation->message.partitions != NULL && operation->active
               ? operation
               : NULL;
}

/* Bad numbers are for the MPI to refuse. */
static void download(struct operation *operation, int first, int last, struct batch *batch)
{
    if (first >= 0 && first <= last && last < operation->message.partitions->count) {
        staging_download(operation->send.staging,
                         partition_range(operation->message.partitions, first, last), batch);
    }
}

int on_ready(struct partition_call *ready)
{
    struct call *call = &ready->call;
    call_enter_plainly(call);
    struct operation *operation = find_active(ready->request);
    if (operation == NULL) {
        return call_invoke(call);
    }
    struct batch batch = {.failed = !memory_sync(call, operation->send.memory)};
    if (!ready->is_list) {
        download(operation, ready->first, ready->is_range ? ready->last : ready->first, &batch);
    }
    for (int i = 0; ready->list != NULL && i < ready->count; i++) {
        download(operation, ready->list[i], ready->list[i], &batch);
    }
    if (operation->send.staging != NULL) {
        call_took(call, staging_path(operation->send.staging));
    }
    return batch_wait(&batch) ? call_invoke(call) : operation_fail(operation, MPI_ERR_OTHER);
}

int on_arrived(struct partition_call *query)
{
    struct call *call = &query->call;
    call_enter_plainly(call);
    int error = call_invoke(call);
    if (error != MPI_SUCCESS || !*query->arrived) {
        call->found_nothing = error == MPI_SUCCESS;
        return error;
    }
    call->found_nothing = scope_repeats_query(call);
    struct operation *operation = find_active(query->request);
    int index = query->first;
    if (operation == NULL || operation->receive.staging == NULL || index < 0 ||
        index >= operation->message.partitions->count) {
        return MPI_SUCCESS;
    }
    struct partitions *partitions = operation->message.partitions;
    struct batch batch = {0};
    pthread_mutex_lock(&partitions->lock);
    if (!partitions->delivered[index]) {
        staging_upload(operation->receive.staging, partition_range(partitions, index, index),
                       &batch);
        call_took(call, staging_path(operation->receive.staging));
        call->found_nothing = false;
    }
    bool delivered = batch_wait(&batch);
    partitions->delivered[index] = delivered;
    pthread_mutex_unlock(&partitions->lock);
    return delivered ? MPI_SUCCESS : operation_fail(operation, MPI_ERR_OTHER);
}
