/* The protocol of long collectives whose ranks are on several nodes: which calls it takes, and how
 * the ranks agree on that and on the outcome. */
#include "common/log.h"
#include "intercept/coll/network.h"
#include "intercept/coll/stages.h"
#include "intercept/core/elements.h"
#include "intercept/mpi/quirks.h"

enum {
    LEAST_WORTH_A_VOTE = 512 << 10,
    LEAST_REDUCED = 64 << 10, /* where a node has several ranks, whose data then cross as one */
    LEAST_GATHERED_BLOCK = 16 << 10,  /* each is an upload of its own */
    LEAST_PERSONAL_BLOCK = 256 << 10, /* which makes several chunks */
    WARM_UP_CALLS = 4,
    LONGEST_PAUSE = 64 /* in calls */
};

enum {
    VOTE_HAS_GPU = 1,
    VOTE_FOR_MPI = 2,
    VOTE_FAILED = 4
};

static bool has_stages(const struct collective_call *collective)
{
    return collective->pattern != BARRIER && collective->pattern < SCAN &&
           !collective->among_neighbours && collective->send.counts.width == 0 &&
           collective->receive.counts.width == 0;
}

static bool has_blocks(enum pattern pattern)
{
    return pattern == ALLGATHER || pattern_is_personal(pattern);
}

/* Of the vector, or of a block for each rank. It is the same on all ranks. */
static uint64_t bytes_of(const struct collective_query *asked)
{
    const struct plan *plan = asked->plan;
    if (!has_blocks(asked->collective->pattern) || asked->query.bytes == 0) {
        return asked->query.bytes;
    }
    const struct operand *operand =
        plan->receive.operand != NULL ? plan->receive.operand : plan->send.operand;
    struct type_facts facts = {0};
    datatype_facts(operand->type, &facts);
    return (uint64_t)operand->count * (uint64_t)facts.size * (uint64_t)plan->comm->size;
}

static uint64_t least_worth_a_vote(enum pattern pattern)
{
    return pattern == REDUCE || pattern == ALLREDUCE ? LEAST_REDUCED : LEAST_WORTH_A_VOTE;
}

/* Not an MPI_Reduce, which the MPI lets a rank leave before the others have come. */
static bool may_need_warm_up(const struct collective_call *collective)
{
    return quirks.changes_sums_after_warm_up && collective->call.mode == CALL_BLOCKING &&
           (collective->pattern == ALLREDUCE || collective->pattern == REDUCE_SCATTER);
}

bool collective_may_vote(const struct collective_call *collective)
{
    enum pattern pattern = collective->pattern;
    if (may_need_warm_up(collective)) {
        const struct comm *comm = comm_find_recent(collective->call.comm);
        if (comm == NULL || !comm->is_warmed_up) {
            return true;
        }
    }
    if (collective->call.mode != CALL_BLOCKING || !has_stages(collective)) {
        return false;
    }
    if (pattern != BROADCAST && pattern != REDUCE && pattern != ALLREDUCE) {
        return true;
    }
    bool reduces = pattern != BROADCAST;
    uint64_t size = datatype_plain_size(reduces ? collective->send.type : collective->receive.type);
    uint64_t count = (uint64_t)(reduces ? collective->share : collective->receive.count);
    return size == 0 || count * size >= least_worth_a_vote(pattern);
}

static bool blocks_are_suitable(const struct collective_query *asked)
{
    int size = asked->plan->comm->size;
    uint64_t bytes = bytes_of(asked) / (uint64_t)size;
    return asked->collective->pattern == ALLGATHER
               ? size <= MOST_BLOCKS && bytes >= LEAST_GATHERED_BLOCK
               : size <= MOST_PERSONAL_RANKS && bytes >= LEAST_PERSONAL_BLOCK;
}

/* The rails combine packed numbers. */
static bool is_packed_reduction(const struct collective_call *collective,
                                struct reduction *reduction)
{
    struct type_facts facts;
    return reduction_of(collective->send.type, collective->op, reduction) &&
           datatype_facts(collective->send.type, &facts) && facts.size == facts.extent;
}

/* It goes only by what is the same on all ranks of a correct program. */
static const char *obstacle_of(const struct collective_query *asked, struct reduction *reduction)
{
    const struct collective_call *collective = asked->collective;
    struct comm *comm = asked->plan->comm;
    if (!hierarchies_are_on || comm->is_all_on_node || comm->size == 1) {
        return "the ranks are on one node, or one has no short cuts";
    }
    if (collective->call.mode != CALL_BLOCKING) {
        return "a rank may be outside MPI between its stages";
    }
    if (!has_stages(collective) || collective->call.is_internal) {
        return "it has no stages for this call";
    }
    if (bytes_of(asked) < least_worth_a_vote(collective->pattern)) {
        return "it is too short to be worth a vote";
    }
    if (comm->is_inter || comm->is_for_streams || !comm_is_within_job(comm)) {
        return "the communicator has two groups, streams, or ranks of another job";
    }
    if (has_blocks(collective->pattern) && !blocks_are_suitable(asked)) {
        return "its blocks are too many or too short";
    }
    const char *obstacle = collective_obstacle(asked);
    if (obstacle == NULL && collective->pattern >= REDUCE &&
        !is_packed_reduction(collective, reduction)) {
        return "the operation or its type is not a predefined one without gaps that a GPU has";
    }
    return obstacle;
}

static const char *obstacle_in(const struct hierarchy *hierarchy,
                               const struct collective_query *asked)
{
    enum pattern pattern = asked->collective->pattern;
    int size = asked->plan->comm->size;
    if (pattern_is_personal(pattern)) {
        return NULL;
    }
    if (hierarchy->state != HIERARCHY_BUILT) {
        return hierarchy->state == HIERARCHY_LACKING ? "a rank was out of memory, channels or tags"
                                                     : NULL;
    }
    if (pattern == ALLGATHER && hierarchy->rail.size * hierarchy->rails != size) {
        return "the nodes differ in their numbers of ranks";
    }
    /* A reduce-scatter gives every node the whole result. That, like a short reduction, pays only
     * if a node stands for several ranks. */
    bool needs_several = pattern == REDUCE_SCATTER || bytes_of(asked) < LEAST_WORTH_A_VOTE;
    return needs_several && size < 2 * hierarchy->rail.size ? "the nodes have too few ranks" : NULL;
}

/* Gives every rank the OR of all their flags, and the MPI the calls on which they disagree. */
static int vote(const struct collective_query *asked, struct reduction reduction, unsigned *flags)
{
    const struct collective_call *collective = asked->collective;
    int root = pattern_has_root(collective->pattern) ? collective->root : 0;
    uint64_t call = hash_number(hash_number(collective->pattern, (uint64_t)root), bytes_of(asked));
    unsigned signature = (unsigned)hash_bytes(call, &reduction, sizeof reduction);
    unsigned votes[] = {*flags, signature, ~signature};
    int error = pmpi.Allreduce(MPI_IN_PLACE, votes, COUNT_OF(votes), MPI_UNSIGNED, MPI_BOR,
                               collective->call.comm);
    *flags = votes[0] | ((votes[1] & votes[2]) != 0 ? VOTE_FOR_MPI : 0);
    return error;
}

static int fail(struct call *call, bool is_own_failure)
{
    if (!is_own_failure) {
        log_error("another rank could not do its part in a collective");
    }
    return call_fail(call, MPI_ERR_OTHER);
}

static int run(struct collective_query *asked, struct hierarchy *hierarchy,
               struct reduction reduction)
{
    struct call *call = &asked->collective->call;
    bool has_failed = !stages_run(hierarchy, asked, reduction, bytes_of(asked));
    collective_took(asked, PATH_PIPELINED);
    /* Whatever a rank has lost may be in the others' results. */
    if (hierarchy->channel.is_broken || holds_for_any(call->comm, has_failed)) {
        return fail(call, has_failed);
    }
    return MPI_SUCCESS;
}

/* A program that moves only host memory soon votes in few of its calls. A reduction always votes,
 * since its bits may not depend on the calls before it. */
static bool skips_vote(struct hierarchy *hierarchy, enum pattern pattern)
{
    bool skips = pattern < REDUCE && hierarchy->calls_to_skip > 0;
    hierarchy->calls_to_skip -= skips;
    return skips;
}

static void note_vote(struct hierarchy *hierarchy, bool has_gpu)
{
    hierarchy->has_had_gpu_memory |= has_gpu;
    hierarchy->calls_to_skip = hierarchy->has_had_gpu_memory ? 0 : hierarchy->pause;
    hierarchy->pause = (unsigned)smaller(2 * hierarchy->calls_to_skip + 1, LONGEST_PAUSE - 1);
}

static int vote_and_run(struct collective_query *asked, struct hierarchy *hierarchy,
                        struct reduction reduction)
{
    struct plan *plan = asked->plan;
    struct call *call = &asked->collective->call;
    collective_begin(asked);
    plan->has_synced = true;
    bool has_failed = hierarchy == NULL || !operation_sync(&plan->operation, call);
    unsigned flags = (has_failed ? VOTE_FAILED : 0) | (asked->query.is_on_gpu ? VOTE_HAS_GPU : 0) |
                     (collective_is_for_mpi_to_judge(asked) ? VOTE_FOR_MPI : 0);
    int error = vote(asked, reduction, &flags);
    if (error != MPI_SUCCESS || has_failed || (flags & VOTE_FAILED)) {
        return error != MPI_SUCCESS ? error : fail(call, has_failed);
    }
    note_vote(hierarchy, flags & VOTE_HAS_GPU);
    if (flags != VOTE_HAS_GPU) {
        return decline(&asked->query,
                       "no rank has GPU buffers, or one has arguments for the MPI to judge");
    }
    if (hierarchy->state == HIERARCHY_UNBUILT && !pattern_is_personal(asked->collective->pattern)) {
        hierarchy_build(hierarchy, plan->comm);
    }
    const char *obstacle = obstacle_in(hierarchy, asked);
    return obstacle != NULL ? decline(&asked->query, obstacle) : run(asked, hierarchy, reduction);
}

/* So that the communicator's first sums have the bits of its later ones. */
static void warm_up(struct collective_query *asked)
{
    struct comm *comm = asked->plan->comm;
    if (comm->is_warmed_up || !may_need_warm_up(asked->collective) ||
        asked->collective->call.is_internal || asked->query.bytes == 0 ||
        collective_obstacle(asked) != NULL) {
        return;
    }
    comm->is_warmed_up = true;
    if (hierarchies_are_on && !comm->is_all_on_node && comm->size > 2 && !comm->is_inter &&
        !comm->is_for_streams && comm_is_within_job(comm)) {
        collective_begin(asked);
        for (int i = 0; i < WARM_UP_CALLS; i++) {
            holds_for_any(comm->handle, false);
        }
    }
}

static int start(struct query *query)
{
    struct collective_query *asked = (struct collective_query *)query;
    struct reduction reduction = {0};
    warm_up(asked);
    const char *obstacle = obstacle_of(asked, &reduction);
    if (obstacle != NULL) {
        return decline(query, obstacle);
    }
    struct hierarchy *hierarchy = hierarchy_of(asked->plan->comm);
    if (hierarchy == NULL) {
        error_out_of_memory();
    } else if ((obstacle = obstacle_in(hierarchy, asked)) != NULL) {
        return decline(query, obstacle);
    } else if (skips_vote(hierarchy, asked->collective->pattern)) {
        return decline(query, "the communicator's last long calls had no GPU buffers");
    }
    return vote_and_run(asked, hierarchy, reduction);
}

const struct protocol collective_between_nodes = {.name = "pipelined", .start = start};
