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

static struct pending_list *list_of(struct window *window, int target)
{
    return target == EVERY_TARGET ? &window->pending : &window->targets[target].pending;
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
    TAILQ_INSERT_TAIL(&window->pending, pending, links[OF_WINDOW]);
    if (window_has_rank(window, pending->target)) { /* the MPI may have taken any rank */
        TAILQ_INSERT_TAIL(list_of(window, pending->target), pending, links[OF_TARGET]);
    }
    window->staged_bytes += pending->staged_bytes;
    layer_unlock(&window->mutex);
}

static void take_out(struct pending *pending)
{
    struct window *window = pending->window;
    TAILQ_REMOVE(&window->pending, pending, links[OF_WINDOW]);
    if (window_has_rank(window, pending->target)) {
        TAILQ_REMOVE(list_of(window, pending->target), pending, links[OF_TARGET]);
    }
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
    bool any = !TAILQ_EMPTY(list_of(window, target));
    layer_unlock(&window->mutex);
    return any;
}

/* The mutex is held until the data are on the GPU, since another thread's flush may rely on it. */
bool pending_complete(struct window *window, int target, uint64_t mark, struct call *call)
{
    struct batch batch = {0};
    struct pending_list ended = TAILQ_HEAD_INITIALIZER(ended);
    enum pending_chain chain = target == EVERY_TARGET ? OF_WINDOW : OF_TARGET;
    layer_lock(&window->mutex);
    struct pending *next = TAILQ_FIRST(list_of(window, target));
    while (next != NULL && next->serial <= mark) {
        struct pending *pending = next;
        next = TAILQ_NEXT(pending, links[chain]);
        take_out(pending);
        if (pending->operation != NULL && pending->operation->receive.staging != NULL) {
            call_took(call, staging_path(pending->operation->receive.staging));
            operation_deliver(pending->operation, &batch);
        }
        if (!pending->has_request) {
            TAILQ_INSERT_HEAD(&ended, pending, links[OF_WINDOW]);
        }
    }
    bool delivered = batch_wait(&batch);
    layer_unlock(&window->mutex);
    for (struct pending *pending = TAILQ_FIRST(&ended); pending != NULL; pending = next) {
        next = TAILQ_NEXT(pending, links[OF_WINDOW]);
        pending_free(pending);
    }
    return delivered;
}

void pending_abandon(struct window *window)
{
    layer_lock(&window->mutex);
    while (!TAILQ_EMPTY(&window->pending)) {
        take_out(TAILQ_FIRST(&window->pending));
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
