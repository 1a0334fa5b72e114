#include "intercept/calls/access_split.h"

#include "common/log.h"
#include "common/smaller.h"
#include "intercept/core/errors.h"
#include "intercept/rma/op.h"

#include <limits.h>

static int invoke_part(struct call *call)
{
    const struct access *part = &((struct access_call *)call)->access;
    void *origin = part->origin.buffer;
    void *result = part->result.buffer;
    int count = (int)part->target.count;
    MPI_Datatype type = part->target.type;
    int rank = part->rank;
    MPI_Aint place = part->displacement;
    switch (part->kind) {
    case ACCESS_PUT:
        return pmpi.Put(origin, count, type, rank, place, count, type, call->win);
    case ACCESS_GET:
        return pmpi.Get(result, count, type, rank, place, count, type, call->win);
    case ACCESS_ACCUMULATE:
        return pmpi.Accumulate(origin, count, type, rank, place, count, type, part->op, call->win);
    default:
        return pmpi.Get_accumulate(origin, (int)part->origin.count, type, result, count, type, rank,
                                   place, count, type, part->op, call->win);
    }
}

static bool take_piece(char *address, uint64_t packed, uint64_t bytes, void *piece)
{
    (void)packed;
    *(struct slice *)piece = (struct slice){.base = address, .bytes = bytes};
    return false;
}

/* The address of a packed byte, or null past the end. Lowers `*most` to the contiguous bytes there.
 */
static void *address_at(struct slice slice, uint64_t first, uint64_t *most)
{
    struct slice piece = {.bytes = *most};
    if (first < slice.bytes) {
        slice.first += first;
        slice.bytes -= first;
        layout_visit_pieces(&slice, take_piece, &piece);
    }
    *most = smaller(*most, piece.bytes);
    return piece.base;
}

/* The elements from a packed byte on that are contiguous on every side. Even those may lie in two
 * regions, so a part has half of them at most, and is split again if it must be. */
static struct access part_at(const struct access *whole, const struct rma_op *op, uint64_t first)
{
    uint64_t size = op->reduction.size;
    MPI_Datatype type = access_is_atomic(whole) ? op->held[SIDE_TARGET]->element : MPI_BYTE;
    struct type_facts facts;
    bool is_padded = !datatype_facts(type, &facts) || facts.size != facts.extent;
    uint64_t most = is_padded ? size : smaller(op->target.bytes / 2, INT_MAX);
    struct access part = *whole;
    part.displacement += (MPI_Aint)address_at(op->target, first, &most);
    void *origin = address_at(op->origin.slice, first, &most);
    void *result = address_at(op->result.slice, first, &most);
    MPI_Count count = most > size ? (MPI_Count)(most / size) : 1;
    part.target = (struct operand){.count = count, .type = type};
    part.origin = (struct operand){.buffer = origin, .count = origin ? count : 0, .type = type};
    part.result = (struct operand){.buffer = result, .count = count, .type = type};
    part.op = origin != NULL ? whole->op : MPI_NO_OP;
    return part;
}

int access_split(const struct access *access, struct access_uses uses, struct call *call)
{
    struct rma_op op __attribute__((cleanup(rma_op_clear)));
    int error = rma_op_make(&op, access, uses);
    if (error == MPI_SUCCESS && op.target.bytes == op.reduction.size) {
        log_error("one element of an accumulate lies in two kinds of memory of rank %d",
                  access->rank);
        error = MPI_ERR_RMA_RANGE;
    }
    if (error != MPI_SUCCESS) {
        return call_fail(call, error);
    }
    for (uint64_t first = 0; error == MPI_SUCCESS && first < op.target.bytes;) {
        struct access_call part = {.call = *call, .access = part_at(access, &op, first)};
        part.call.mode = CALL_BLOCKING;
        part.call.request = NULL;
        part.call.invoke = invoke_part;
        part.call.nested = part.call.is_internal = true;
        part.call.recorded = false;
        first += (uint64_t)part.access.target.count * op.reduction.size;
        error = on_access(&part);
        call_took(call, part.call.path);
    }
    return error;
}
