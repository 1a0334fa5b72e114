#include "intercept/stage/orphans.h"

#include "intercept/stage/layer.h"
#include "intercept/stage/shortcut/offers.h"

#include <limits.h>

/* Only their stand-ins wait for freed sends, so a long queue of them need not slow every call. */
enum {
    PENDING_SENDS_PER_POLL = 4
};

struct queue {
    struct operation *first;
    struct operation *last;
    int length;
};

atomic_int orphan_count;
static struct queue receives;
static struct queue sends;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; /* handlers may call MPI */

static void push(struct queue *queue, struct operation *operation)
{
    operation->next = NULL;
    *(queue->length++ > 0 ? &queue->last->next : &queue->first) = operation;
    queue->last = operation;
}

static struct operation *pop(struct queue *queue)
{
    struct operation *operation = queue->first;
    queue->first = operation->next;
    queue->length--;
    return operation;
}

void orphans_adopt(struct operation *operation)
{
    layer_lock(&lock);
    push(operation_receives(operation) ? &receives : &sends, operation);
    orphan_count++;
    layer_unlock(&lock);
}

static bool try_to_end(struct operation *operation)
{
    int complete = 0;
    MPI_Status status;
    MPI_Request *request = operation->has_substitute ? &operation->substitute : &operation->request;
    offers_advance();
    int error = pmpi.Test(request, &complete, &status);
    if (!complete && error == MPI_SUCCESS) {
        return false;
    }
    struct gpu_batch batch = {0};
    operation_end(operation, NULL, &status, error, &batch);
    if (!gpu_await(&batch)) {
        operation_fail(operation, MPI_ERR_OTHER);
    }
    if (operation->request != MPI_REQUEST_NULL) {
        pmpi.Request_free(&operation->request);
    }
    return true;
}

/* Goes round the queue once, or until it has met that many that are still pending. The lock is held
 * throughout, and the count falls last, so that no other thread's call can return while this one is
 * still uploading. */
static void poll_queue(struct queue *queue, int most_pending)
{
    layer_lock(&lock);
    for (int left = queue->length; left > 0 && queue->length > 0 && most_pending > 0; left--) {
        struct operation *operation = pop(queue);
        if (try_to_end(operation)) {
            operation_free(operation);
            orphan_count--;
        } else {
            push(queue, operation);
            most_pending--;
        }
    }
    layer_unlock(&lock);
}

void orphans_poll(void)
{
    poll_queue(&receives, INT_MAX);
    poll_queue(&sends, PENDING_SENDS_PER_POLL);
}

static void poll_all(void)
{
    poll_queue(&receives, INT_MAX);
    poll_queue(&sends, INT_MAX);
}

/* One that is not staged is here only for the trace, and holds no communicator. */
static bool has_one_of(const struct queue *queue, const struct comm *comm)
{
    bool found = false;
    layer_lock(&lock);
    for (struct operation *at = queue->first; at != NULL && !found; at = at->next) {
        found =
            at->comm == comm || (at->events.receives && at->events.wanted.comm == comm->trace_id);
    }
    layer_unlock(&lock);
    return found;
}

void orphans_await(const struct comm *comm)
{
    while (has_one_of(&receives, comm) || has_one_of(&sends, comm)) {
        poll_all();
    }
}

/* Their stand-ins stay, as the MPI may still be using them. */
static void abandon(struct queue *queue)
{
    while (queue->length > 0) {
        struct operation *operation = pop(queue);
        if (operation->parcel == NULL) {
            pmpi.Request_free(&operation->request);
        }
    }
}

void orphans_abandon(void)
{
    poll_all();
    abandon(&receives);
    abandon(&sends);
    orphan_count = 0;
}
