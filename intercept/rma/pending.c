#include "intercept/rma/pending.h"

#include "intercept/core/errors.h"
#include "intercept/core/layer.h"
#include "intercept/core/requests.h"

#include <stdlib.h>

enum {
    MOST_STAGED_BYTES = 32 << 20
};

struct pending *pending_new(struct window *window, int target)
{
    struct pending *pending = malloc(sizeof *pending);
    if (pending == NULL) {
        error_out_of_memory();
        return NULL;
    }
    *pending = (struct pending){.window = window_hold(window), .target = target};
    return pending;
}

static void end_in_trace(struct pending *pending)
{
    trace_access_ended(pending->window->trace_id, pending->trace_number);
    pending->trace_number = 0;
}

void pending_free(struct pending *pending)
{
    if (pending == NULL) {
        return;
    }
    end_in_trace(pending);
    if (pending->operation != NULL && !pending->has_request) {
        operation_free(pending->operation);
    }
    staging_destroy(pending->compare);
    window_release(pending->window);
    free(pending);
}

static uint64_t size_of(const struct staging *staging)
{
    return staging != NULL ? staging->bounce->size + sizeof(struct operation) : 0;
}

/* Null if the MPI has taken an access to a rank that the window lacks. */
static struct pending_list *list_of(struct window *window, enum pending_chain chain, int target)
{
    if (chain == OF_WINDOW) {
        return &window->pending;
    }
    return window_has_rank(window, target) ? &window->targets[target].pending : NULL;
}

static void append(struct pending *pending, enum pending_chain chain)
{
    struct pending_list *list = list_of(pending->window, chain, pending->target);
    if (list != NULL) {
        pending->older[chain] = list->newest;
        *(list->newest != NULL ? &list->newest->newer[chain] : &list->oldest) = pending;
        list->newest = pending;
    }
}

static void detach(struct pending *pending, enum pending_chain chain)
{
    struct pending_list *list = list_of(pending->window, chain, pending->target);
    if (list != NULL) {
        struct pending *older = pending->older[chain];
        struct pending *newer = pending->newer[chain];
        *(older != NULL ? &older->newer[chain] : &list->oldest) = newer;
        *(newer != NULL ? &newer->older[chain] : &list->newest) = older;
    }
}

void pending_keep(struct pending *pending)
{
    struct window *window = pending->window;
    if (pending->operation != NULL && !pending->has_request) {
        pending->staged_bytes = size_of(pending->operation->send.staging) +
                                size_of(pending->operation->receive.staging) +
                                size_of(pending->compare);
    }
    layer_lock(&window->mutex);
    pending->serial = ++window->issued;
    append(pending, OF_WINDOW);
    append(pending, OF_TARGET);
    window->staged_bytes += pending->staged_bytes;
    layer_unlock(&window->mutex);
}

static void take_out(struct pending *pending)
{
    struct window *window = pending->window;
    detach(pending, OF_WINDOW);
    detach(pending, OF_TARGET);
    window->staged_bytes -= pending->staged_bytes;
    pending->serial = 0;
    end_in_trace(pending);
}

static void on_request_end(void *state, bool happened)
{
    (void)happened;
    struct pending *pending = state;
    layer_lock(&pending->window->mutex);
    if (pending->serial != 0) {
        take_out(pending);
    }
    layer_unlock(&pending->window->mutex);
    pending_free(pending);
}

void pending_keep_with_request(struct pending *pending, MPI_Request request)
{
    struct operation *operation = pending->operation;
    pending->has_request = true;
    operation->request = request;
    operation->on_end = on_request_end;
    operation->state = pending;
    pending_keep(pending);
    requests_add(operation);
}

uint64_t pending_mark(struct window *window)
{
    layer_lock(&window->mutex);
    uint64_t mark = window->issued;
    layer_unlock(&window->mutex);
    return mark;
}

bool pending_any(struct window *window, int target)
{
    layer_lock(&window->mutex);
    bool any = list_of(window, target == EVERY_TARGET ? OF_WINDOW : OF_TARGET, target)->oldest;
    layer_unlock(&window->mutex);
    return any;
}

/* The mutex is held until the data are on the GPU, since another thread's flush may rely on it. */
bool pending_complete(struct window *window, int target, uint64_t mark, struct call *call)
{
    struct batch batch = {0};
    struct pending *ended = NULL;
    enum pending_chain chain = target == EVERY_TARGET ? OF_WINDOW : OF_TARGET;
    layer_lock(&window->mutex);
    struct pending *next = list_of(window, chain, target)->oldest;
    while (next != NULL && next->serial <= mark) {
        struct pending *pending = next;
        next = pending->newer[chain];
        take_out(pending);
        if (pending->operation != NULL && pending->operation->receive.staging != NULL) {
            call_took(call, staging_path(pending->operation->receive.staging));
            operation_deliver(pending->operation, &batch);
        }
        if (!pending->has_request) {
            pending->older[OF_WINDOW] = ended;
            ended = pending;
        }
    }
    bool delivered = batch_wait(&batch);
    layer_unlock(&window->mutex);
    while (ended != NULL) {
        struct pending *pending = ended;
        ended = pending->older[OF_WINDOW];
        pending_free(pending);
    }
    return delivered;
}

void pending_abandon(struct window *window)
{
    layer_lock(&window->mutex);
    while (window->pending.oldest != NULL) {
        take_out(window->pending.oldest);
    }
    layer_unlock(&window->mutex);
}

bool pending_is_heavy(struct window *window)
{
    layer_lock(&window->mutex);
    bool heavy = window->staged_bytes > MOST_STAGED_BYTES;
    layer_unlock(&window->mutex);
    return heavy;
}
