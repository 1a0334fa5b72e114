/* Decides on the short cut, alike on every rank. relay.c moves the data. */
#include "intercept/calls/near_collective.h"

#include "common/smaller.h"
#include "intercept/calls/family.h"
#include "intercept/calls/relay.h"
#include "intercept/onesided/elements.h"
#include "intercept/stage/errors.h"
#include "intercept/stage/policy.h"
#include "intercept/stage/tally.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_SHARE = 16 << 10,
    LONGEST_SKIP = 64,
    GATHERED_PER_RANK = 64 << 10
};

static uint64_t share_of(const struct plan *plan, enum pattern pattern)
{
    const struct operand *receive = plan->receive.operand;
    struct type_facts facts;
    if (pattern == ALLREDUCE) {
        return plan->receive.bytes_written;
    }
    return datatype_facts(receive->type, &facts) ? (uint64_t)receive->count * (uint64_t)facts.size
                                                 : 0;
}

static bool find_reduction(const struct collective_call *collective, struct reduction *reduction)
{
    MPI_Datatype type = collective->send.type;
    if (datatype_plain_size(type) == 0) {
        return false;
    }
    *reduction = element_of(type);
    return rule_of(collective->op, &reduction->rule) && reduction->rule >= RULE_SUM &&
           reduction->rule <= RULE_MIN && reduction_is_defined(*reduction);
}

/* It goes only by what MPI demands to be the same on all ranks. */
static bool is_candidate(const struct plan *plan, const struct collective_call *collective,
                         struct relay *relay)
{
    enum pattern pattern = collective->pattern;
    if (!plan->comm->is_all_on_node || plan->comm->size > MOST_RELAY_RANKS ||
        collective->call.mode != CALL_BLOCKING || collective->among_neighbours ||
        collective->receive.counts.width != 0 ||
        (pattern != ALLREDUCE && pattern != ALLGATHER && pattern != ALLTOALL) ||
        !policy_always_stages(main_family_of(collective)) || !plan_is_valid(plan)) {
        return false;
    }
    relay->share = share_of(plan, pattern);
    return relay->share >= LEAST_SHARE &&
           (pattern != ALLREDUCE || find_reduction(collective, &relay->reduction));
}

static bool depends_on_order(const struct relay *relay)
{
    uint8_t class = relay->reduction.class;
    return relay->pattern == ALLREDUCE && class != NUMBER_SIGNED && class != NUMBER_UNSIGNED;
}

/* Votes cost a program with only host buffers something, so they grow rare. But the bits of a
 * result must not depend on that. */
static bool is_time_to_vote(struct comm *comm, const struct relay *relay)
{
    if (comm->votes_to_skip == 0 || depends_on_order(relay)) {
        return true;
    }
    comm->votes_to_skip--;
    return false;
}

static void note_vote(struct comm *comm, bool had_gpu_buffers)
{
    unsigned longer = comm->last_skip < LONGEST_SKIP ? 2 * comm->last_skip + 1 : comm->last_skip;
    comm->votes_to_skip = comm->last_skip = had_gpu_buffers ? 0 : longer;
}

static bool hold_side(struct relay_side *side, const struct use *use)
{
    if (use->operand == NULL) {
        return false;
    }
    side->buffer = use->operand->buffer;
    return !use->mixed && (side->buffer != NULL || memory_is_on_gpu(use->memory)) &&
           datatype_hold(use->operand->type, &side->type) == MPI_SUCCESS;
}

static void release_sides(struct relay *relay)
{
    datatype_release(relay->from.type);
    datatype_release(relay->to.type);
}

/* What the MPI would refuse is left to it. */
static bool take_buffers(struct relay *relay, const struct plan *plan)
{
    relay->in_place = plan->send.operand == NULL;
    relay->to.memory = plan->receive.memory;
    relay->from.memory = relay->in_place ? plan->receive.memory : plan->send.memory;
    uint64_t blocks = relay->pattern == ALLTOALL ? (uint64_t)plan->comm->size : 1;
    return hold_side(&relay->to, &plan->receive) &&
           hold_side(&relay->from, relay->in_place ? &plan->receive : &plan->send) &&
           (relay->in_place || (plan->send.bytes_read == blocks * relay->share &&
                                !plan->is_aliased && relay->from.buffer != relay->to.buffer));
}

/* Every MPI has each arithmetic operation on real numbers. On other types only it can say. */
static int check_reduction(const struct relay *relay, const struct collective_call *collective)
{
    char unused[2] = {0};
    return relay->pattern != ALLREDUCE || relay->reduction.class == NUMBER_REAL
               ? MPI_SUCCESS
               : pmpi.Allreduce(&unused[0], &unused[1], 0, collective->send.type, collective->op,
                                collective->call.comm);
}

/* In place of the MPI's own call, on buffers in host memory: the ranks' numbers are combined in the
 * order in which the rings would have had them. */
static int invoke_in_rank_order(struct call *call)
{
    const struct collective_call *collective = (const struct collective_call *)call;
    struct reduction reduction;
    find_reduction(collective, &reduction);
    int size = 0;
    pmpi.Comm_size(call->comm, &size);
    char *result = collective->receive.buffer;
    const char *own = collective->send.buffer == MPI_IN_PLACE ? result : collective->send.buffer;
    uint64_t total = (uint64_t)collective->share * datatype_plain_size(collective->send.type);
    char *all = malloc((size_t)size * GATHERED_PER_RANK);
    int error = all != NULL ? MPI_SUCCESS : call_fail(call, error_out_of_memory());
    for (uint64_t done = 0; done < total && error == MPI_SUCCESS; done += GATHERED_PER_RANK) {
        size_t bytes = smaller(total - done, GATHERED_PER_RANK);
        error =
            pmpi.Allgather(own + done, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, call->comm);
        for (int rank = 1; rank < size; rank++) {
            reduction_apply(reduction, all, all + (size_t)rank * bytes, bytes);
        }
        memcpy(result + done, all, bytes);
    }
    free(all);
    return error;
}

static bool is_for_mpi_to_judge(const struct plan *plan)
{
    const struct operand *send = plan->send.operand;
    const struct operand *receive = plan->receive.operand;
    return plan->is_aliased || receive->buffer == NULL ||
           (send != NULL && (send->buffer == NULL || send->buffer == receive->buffer));
}

static int run_either_way(struct plan *plan, struct collective_call *collective,
                          struct relay *relay)
{
    struct call *call = &collective->call;
    int error = check_reduction(relay, collective);
    if (error != MPI_SUCCESS || (error = plan_meet(plan, call)) != MPI_SUCCESS) {
        return error;
    }
    relay->is_doubtful = is_for_mpi_to_judge(plan);
    enum relay_outcome outcome = relay_run(relay, take_buffers(relay, plan));
    note_vote(plan->comm, outcome != RELAY_NOT_WANTED);
    if (outcome == RELAY_NOT_POSSIBLE && depends_on_order(relay)) {
        call->invoke = invoke_in_rank_order;
    }
    if (outcome != RELAY_DONE && outcome != RELAY_FAILED) {
        return plan_run(plan, call);
    }
    call_took(call, PATH_SHARED);
    for (size_t i = 0; i < COUNT_OF(plan->operation.sizes) && !call->is_internal; i++) {
        tally_add(plan->operation.memories[i].kind, plan->operation.sizes[i]);
    }
    return outcome == RELAY_DONE ? MPI_SUCCESS : call_fail(call, MPI_ERR_OTHER);
}

int near_collective_run(struct plan *plan, struct collective_call *collective)
{
    struct relay relay __attribute__((cleanup(release_sides))) = {.comm = plan->comm,
                                                                  .pattern = collective->pattern};
    if (!is_candidate(plan, collective, &relay) || !is_time_to_vote(plan->comm, &relay)) {
        return plan_run(plan, &collective->call);
    }
    /* The vote is where this rank waits for the others, so the trace must have it inside. */
    struct events events = plan->operation.events;
    plan->operation.events = (struct events){0};
    events_begin(&events, true);
    int error = run_either_way(plan, collective, &relay);
    struct outcome outcome = outcome_of(NULL, error, true, false);
    events_end(&events, true, &outcome);
    return error;
}
