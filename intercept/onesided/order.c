#include "intercept/onesided/order.h"

#include "common/array.h"
#include "common/log.h"
#include "intercept/onesided/elements.h"

#include <inttypes.h>

static int refuse(int error, const char *why)
{
    log_error("%s", why);
    return error;
}

static int measure(const struct operand *operand, struct datatype **type, struct stretch *stretch)
{
    if (operand->count < 0) {
        return refuse(MPI_ERR_COUNT, "a one-sided call has a negative count");
    }
    int error = datatype_hold(operand->type, type);
    if (error != MPI_SUCCESS || operand->count == 0) {
        return error;
    }
    int64_t bytes;
    if (__builtin_mul_overflow(operand->count, (*type)->facts.size, &bytes)) {
        return refuse(MPI_ERR_COUNT, "the size of a one-sided call does not fit in 64 bits");
    }
    *stretch = datatype_stretch(*type, operand->buffer, 0, (uint64_t)bytes);
    return MPI_SUCCESS;
}

static int locate(const struct use *use, const struct operand *operand, struct datatype **type,
                  struct place *place)
{
    if (use->operand == NULL && !use->invalid) {
        return MPI_SUCCESS;
    }
    place->memory = use->memory;
    place->mixed = use->mixed;
    int error = measure(operand, type, &place->stretch);
    if (error != MPI_SUCCESS || place->stretch.bytes == 0) {
        return error;
    }
    if (use->invalid || (operand->buffer == NULL && (*type)->facts.true_lower == 0)) {
        return refuse(MPI_ERR_BUFFER, "the buffer of a one-sided call is null or MPI_IN_PLACE");
    }
    return MPI_SUCCESS;
}

static int check_fit(uint64_t bytes, uint64_t room, const char *receiver)
{
    if (bytes <= room) {
        return MPI_SUCCESS;
    }
    log_error("a one-sided call moves %" PRIu64 " bytes, but its %s has room for %" PRIu64, bytes,
              receiver, room);
    return MPI_ERR_TRUNCATE;
}

static int choose_elements(struct order *order)
{
    const struct datatype *target = order->held[SIDE_TARGET];
    struct reduction element = element_of(target->element);
    for (int side = SIDE_ORIGIN; side <= SIDE_RESULT && element.size != 0; side++) {
        const struct datatype *type = order->held[side];
        const struct place *place = side == SIDE_ORIGIN ? &order->origin : &order->result;
        if (place->stretch.bytes != 0 && type->element != target->element) {
            struct reduction other = element_of(type->element);
            element.size =
                other.class == element.class && other.size == element.size ? other.size : 0;
        }
    }
    if (element.size == 0) {
        return refuse(MPI_ERR_TYPE, "the datatypes of an accumulate are not all made of one and "
                                    "the same predefined type");
    }
    order->reduction.class = element.class;
    order->reduction.size = element.size;
    return MPI_SUCCESS;
}

static int choose_reduction(struct order *order, const struct access *access)
{
    struct reduction *reduction = &order->reduction;
    if (!access_is_atomic(access)) {
        *reduction =
            (struct reduction){.rule = order->fetches ? RULE_KEEP : RULE_REPLACE, .size = 1};
        return MPI_SUCCESS;
    }
    bool swaps = access->kind == ACCESS_COMPARE_AND_SWAP;
    reduction->rule = RULE_SWAP_IF_EQUAL;
    if (!swaps && !rule_of(access->op, &reduction->rule)) {
        return refuse(MPI_ERR_OP, "an accumulate takes only predefined operations");
    }
    if (reduction->rule == RULE_KEEP && !order->fetches) {
        return refuse(MPI_ERR_OP, "MPI_NO_OP is only for calls that fetch");
    }
    if (order->target.bytes == 0) {
        return MPI_SUCCESS;
    }
#ifdef MPICH
    /* Open MPI lets it pass. */
    if (access->of_one_element && !order->held[SIDE_TARGET]->predefined) {
        return refuse(MPI_ERR_TYPE, "an atomic call on one element takes only a predefined type");
    }
#endif
    int error = choose_elements(order);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if (swaps && (!reduction_is_defined(*reduction) || order->target.bytes != reduction->size)) {
        return refuse(MPI_ERR_TYPE, "a compare-and-swap takes one integer, logical or byte");
    }
    return reduction_is_defined(*reduction)
               ? MPI_SUCCESS
               : refuse(MPI_ERR_OP, "the operation of an accumulate is not defined for its type");
}

static int measure_all(struct order *order, const struct access *access, struct access_uses uses)
{
    int error = measure(&access->target, &order->held[SIDE_TARGET], &order->target);
    if (error == MPI_SUCCESS) {
        error = locate(uses.origin, &access->origin, &order->held[SIDE_ORIGIN], &order->origin);
    }
    if (error == MPI_SUCCESS) {
        error = locate(uses.result, &access->result, &order->held[SIDE_RESULT], &order->result);
    }
    if (error == MPI_SUCCESS) {
        error = locate(uses.compare, &access->compare, &order->held[SIDE_COMPARE], &order->compare);
    }
    return error;
}

int order_make(struct order *order, const struct access *access, struct access_uses uses)
{
    *order = (struct order){.fetches = access_fetches(access)};
    int error = measure_all(order, access, uses);
    if (error == MPI_ERR_BUFFER && access->of_one_element) {
        error = MPI_ERR_ARG; /* as in MPICH; Open MPI does not look */
    }
    if (error == MPI_SUCCESS) {
        error = check_fit(order->origin.stretch.bytes, order->target.bytes, "target");
    }
    if (error == MPI_SUCCESS && order->fetches) {
        error = check_fit(order->target.bytes, order->result.stretch.bytes, "buffer");
        order->result.stretch.bytes = order->target.bytes;
    } else {
        order->target.bytes = order->origin.stretch.bytes;
    }
    return error == MPI_SUCCESS ? choose_reduction(order, access) : error;
}

void order_clear(struct order *order)
{
    for (size_t i = 0; i < COUNT_OF(order->held); i++) {
        datatype_release(order->held[i]);
    }
}
