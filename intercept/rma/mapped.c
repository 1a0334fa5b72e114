/* A put or a get whose target this process can address. */
#include "intercept/core/layer.h"
#include "intercept/rma/context.h"
#include "intercept/rma/protocols.h"

enum {
    MOST_COPIES_QUEUED = 256
};

/* Copies on the GPU are left to gather until the epoch or a flush needs them. */
static bool copy(struct rma_context *rma, struct region to, struct region from, bool at_once)
{
    if (!region_is_on_gpu(to) || !region_is_on_gpu(from)) {
        return copy_now(to, from);
    }
    layer_lock(&rma->mutex);
    copy_start(&rma->batch, to, from);
    bool is_due = at_once || rma->batch.failed || ++rma->copies_queued >= MOST_COPIES_QUEUED;
    layer_unlock(&rma->mutex);
    return !is_due || rma_context_await(rma);
}

static int start(struct query *query)
{
    const struct access_query *asked = (const struct access_query *)query;
    const struct rma_op *op = asked->op;
    struct rma_context *rma = asked->window->rma;
    if (!asked->window->is_emulated) {
        return decline(query, "the window is dynamic");
    }
    if (access_is_atomic(asked->access)) {
        return decline(query, "an atomic operation is made by its target");
    }
    bool is_own = query->peer == rma->rank;
    struct gpu_mapping mapping =
        is_own ? (struct gpu_mapping){.address = rma->own.base, .memory = rma->own.memory}
               : rma->peers[query->peer].mapping;
    struct region own = op->fetches ? op->result : op->origin;
    if (!is_own && !gpu_is_mapped_beside(&mapping, own.memory)) {
        return decline(query, "the target's memory is not mapped");
    }
    struct region target = {.slice = access_target_at(asked, (uintptr_t)mapping.address),
                            .memory = mapping.memory};
    call_took(asked->call, PATH_MAPPED);
    return copy(rma, op->fetches ? own : target, op->fetches ? target : own,
                asked->call->request != NULL)
               ? MPI_SUCCESS
               : MPI_ERR_OTHER;
}

const struct protocol mapped_access = {.name = "mapped", .start = start};
