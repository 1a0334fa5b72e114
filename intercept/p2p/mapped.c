/* A rendezvous in which the receiver copies straight from the sender's buffer. */
#include "intercept/node/exports.h"
#include "intercept/p2p/rendezvous.h"

static uint64_t cost(const struct query *query)
{
    const struct estimate *estimate = &send_query_of(query)->estimate;
    return share_of(estimate, estimate->kernel) + estimate->by_kernel;
}

static int start(struct query *query)
{
    const struct send_query *asked = send_query_of(query);
    struct region data = asked->send->data;
    struct slot_use *use = asked->send->use;
    if (data.slice.layout != NULL) {
        return decline(query, "the datatype has gaps");
    }
    if (asked->no_rendezvous != NULL) {
        return decline(query, asked->no_rendezvous);
    }
    struct gpu_allocation allocation = gpu_allocation_at(region_start(data));
    uint64_t offset = (uint64_t)(region_start(data) - allocation.start);
    if (allocation.id == 0) {
        return decline(query, "managed, pool and VMM memory cannot be mapped");
    }
    if (data.slice.bytes > allocation.size - offset) {
        return decline(query, "the buffer spans allocations");
    }
    const char *refusal =
        exports_hold(allocation, data.memory, use->slot->receiver, false, &use->export);
    if (refusal != NULL) {
        return decline(query, refusal);
    }
    use->slot->is_packed = true;
    rendezvous_publish(asked, offset);
    return MPI_SUCCESS;
}

const struct short_cut mapped_short_cut = {
    .protocol = {.name = "mapped", .cost = cost, .start = start, RENDEZVOUS_STEPS},
    .path = PATH_MAPPED,
    .get = rendezvous_get,
};
