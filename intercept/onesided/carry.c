#include "intercept/onesided/carry.h"

#include "common/log.h"
#include "common/smaller.h"
#include "intercept/onesided/entry.h"
#include "intercept/onesided/mailbox.h"
#include "intercept/onesided/order.h"
#include "intercept/stage/layer.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_COPIES_QUEUED = 256,
    /* What a chunk of a layout leaves free: enough for two of the largest elements. */
    LEAST_DATA_ROOM = 256,
};

bool carry_is_wanted(struct window *window, const struct access *access)
{
    int rank = access->rank;
    if (window->stands_in || window->ferry == NULL || !window_has_rank(window, rank)) {
        return window->stands_in && rank != MPI_PROC_NULL;
    }
    if (!ferry_has_gpu_memory(window->ferry, rank)) {
        entry_await_attach(window, rank, access->displacement);
    }
    return ferry_has_gpu_memory(window->ferry, rank);
}

/* The offset of the access from the window's base. False unless all of it lies inside. */
static bool find_offset(const struct peer *peer, const struct stretch *target,
                        MPI_Aint displacement, int64_t *offset)
{
    int64_t lower;
    int64_t upper;
    int64_t start;
    return layout_bounds(target, &lower, &upper) &&
           !__builtin_mul_overflow(displacement, peer->unit, offset) &&
           !__builtin_add_overflow(*offset, (intptr_t)target->base, &start) &&
           !__builtin_add_overflow(start, lower, &lower) &&
           !__builtin_add_overflow(start, upper, &upper) && lower >= 0 && upper <= peer->size;
}

static struct stretch shifted(struct stretch stretch, uint64_t distance)
{
    stretch.base = (void *)((uintptr_t)stretch.base + distance);
    return stretch;
}

/* A put or a get whose target this process can address. */
static bool copy_directly(struct ferry *ferry, const struct order *order, struct place target,
                          bool at_once)
{
    struct place to = order->fetches ? order->result : target;
    struct place from = order->fetches ? target : order->origin;
    layer_lock(&ferry->mutex);
    bool is_queued =
        !to.mixed && !from.mixed &&
        gpu_copy_across(&ferry->batch, to.memory, &to.stretch, from.memory, &from.stretch);
    bool is_due = is_queued && (at_once || ++ferry->copies_queued >= MOST_COPIES_QUEUED);
    layer_unlock(&ferry->mutex);
    return is_queued ? !is_due || ferry_await(ferry) : place_copy(to, from);
}

static enum verdict send_piece(struct turn *turn, const struct order *order,
                               const struct command *command)
{
    char *data = turn->letter->payload + command->chunk_size;
    struct place sent = place_in_host(data, command->operand_bytes);
    struct place compare =
        place_in_host(data + command->operand_bytes, order->compare.stretch.bytes);
    if (!place_copy(sent, place_part(order->origin, command->first, command->operand_bytes)) ||
        !place_copy(compare, order->compare)) {
        return VERDICT_FAILED;
    }
    turn->letter->command = *command;
    turn->letter->reply = (struct reply){0};
    turn_exchange(turn, command->chunk_size + command->operand_bytes + compare.stretch.bytes,
                  order->fetches ? command->chunk_size + command->bytes : 0);
    enum verdict verdict = (enum verdict)turn->letter->reply.verdict;
    if (verdict == VERDICT_FAILED) {
        log_error("rank %d of the window could not carry out an access", turn->target);
    }
    if (verdict == VERDICT_DONE && order->fetches &&
        !place_copy(place_part(order->result, command->first, command->bytes),
                    place_in_host(data, command->bytes))) {
        return VERDICT_FAILED;
    }
    return verdict;
}

static enum verdict send_by_mail(struct ferry *ferry, int rank, const struct order *order,
                                 struct stretch target)
{
    size_t layout_size = 0;
    const char *layout = target.layout ? layout_serialise(target.layout, &layout_size) : NULL;
    struct turn turn;
    if (!turn_begin(&turn, ferry, rank,
                    smaller(layout_size + target.bytes + LEAST_DATA_ROOM, PAYLOAD_SIZE))) {
        return VERDICT_FAILED;
    }
    struct command command = {.verb = VERB_ACCESS,
                              .fetches = order->fetches,
                              .reduction = order->reduction,
                              .address = (uintptr_t)target.base,
                              .total = target.bytes,
                              .layout_size = layout_size};
    enum verdict verdict = VERDICT_DONE;
    while (verdict == VERDICT_DONE && command.first < command.total) {
        uint64_t layout_left = layout_size - command.chunk_first;
        command.chunk_size = smaller(layout_left, PAYLOAD_SIZE - LEAST_DATA_ROOM);
        if (layout != NULL) {
            memcpy(turn.letter->payload, layout + command.chunk_first, command.chunk_size);
        }
        uint64_t room = command.chunk_size == layout_left ? PAYLOAD_SIZE - command.chunk_size : 0;
        command.bytes =
            smaller(command.total - command.first, room - room % command.reduction.size);
        uint64_t operands = order->origin.stretch.bytes;
        command.operand_bytes = smaller(command.bytes, operands - smaller(operands, command.first));
        verdict = send_piece(&turn, order, &command);
        command.chunk_first += command.chunk_size;
        command.first += command.bytes;
    }
    turn_end(&turn);
    return verdict;
}

static int error_of(enum verdict verdict, const struct access *access)
{
    switch (verdict) {
    case VERDICT_DONE:
        return MPI_SUCCESS;
    case VERDICT_FOR_MPI:
        return CARRY_DECLINED;
    case VERDICT_OUT_OF_RANGE:
        log_error("an access at address %#" PRIx64 " reaches outside the memory that rank %d has "
                  "attached to the window",
                  (uint64_t)access->displacement, access->rank);
        return MPI_ERR_RMA_RANGE;
    case VERDICT_MIXED:
        return CARRY_MIXED;
    default:
        return MPI_ERR_OTHER;
    }
}

static int carry_out(struct window *window, const struct access *access, const struct order *order,
                     struct call *call)
{
    struct ferry *ferry = window->ferry;
    const struct peer *peer = &ferry->peers[access->rank];
    uint64_t address = (uint64_t)access->displacement;
    if (window->stands_in) {
        int64_t offset;
        if (!find_offset(peer, &order->target, access->displacement, &offset)) {
            log_error("an access of %" PRIu64 " bytes at displacement %" PRId64 " reaches outside "
                      "the window of rank %d, which has %" PRId64 " bytes in units of %" PRId64,
                      order->target.bytes, (int64_t)access->displacement, access->rank, peer->size,
                      peer->unit);
            return MPI_ERR_RMA_RANGE;
        }
        bool is_own = access->rank == ferry->rank;
        struct gpu_mapping mapping =
            is_own ? (struct gpu_mapping){.address = ferry->own.base, .memory = ferry->own.memory}
                   : peer->mapping;
        struct memory beside = order->fetches ? order->result.memory : order->origin.memory;
        if (!access_is_atomic(access) && (is_own || gpu_is_mapped_beside(&mapping, beside))) {
            struct place target = {
                .stretch = shifted(order->target, (uintptr_t)mapping.address + (uint64_t)offset),
                .memory = mapping.memory};
            call_took(call, PATH_MAPPED);
            return copy_directly(ferry, order, target, call->request != NULL) ? MPI_SUCCESS
                                                                              : MPI_ERR_OTHER;
        }
        address = peer->base + (uint64_t)offset;
    }
    enum verdict verdict =
        send_by_mail(ferry, access->rank, order, shifted(order->target, address));
    if (verdict != VERDICT_FOR_MPI && verdict != VERDICT_MIXED) {
        call_took(call, PATH_MAILBOX);
    }
    return error_of(verdict, access);
}

/* Returns MPI_SUCCESS or, after logging the cause, an error class. */
static int enter_target(struct window *window, const struct access *access)
{
    if (!window_has_rank(window, access->rank)) {
        return target_error(window, access->rank);
    }
    if (window->stands_in && access->displacement < 0) {
        log_error("an access has the negative displacement %" PRId64,
                  (int64_t)access->displacement);
        return MPI_ERR_DISP;
    }
    if (!entry_await(window, access->rank)) {
        log_error("rank %d is accessed outside an epoch: call MPI_Win_fence, MPI_Win_start or "
                  "MPI_Win_lock first",
                  access->rank);
        return MPI_ERR_RMA_SYNC;
    }
    if (window->stands_in && window->fenced && !window->fence_has_accesses) {
        window->fence_has_accesses = true;
    }
    return MPI_SUCCESS;
}

int carry(struct window *window, const struct access *access, struct access_uses uses,
          struct call *call)
{
    if (call->mode == CALL_NONBLOCKING && call->request == NULL) {
        log_error("a one-sided call has a null pointer for its request");
        return MPI_ERR_ARG;
    }
    struct order order;
    int error = order_make(&order, access, uses);
    if (error == MPI_SUCCESS) {
        error = enter_target(window, access);
    }
    if (error == MPI_SUCCESS && order.target.bytes > 0) {
        error = carry_out(window, access, &order, call);
    }
    order_clear(&order);
    return error;
}
