/* The data are cut into a share for each rail. The ranks of a node bring each share to its member,
 * which takes it across the network, and hands out what has come. */
#include "intercept/coll/stages.h"

#include "intercept/coll/network.h"

enum {
    LEAST_SHARE = 64 << 10,
    LARGEST_SCRATCH = 8 << 20
};

struct work {
    struct hierarchy *hierarchy;
    const struct collective_call *collective;
    struct reduction reduction;
    int own;  /* among the members */
    int size; /* of those */
    /* All of the call's two buffers. In place, or in a broadcast, they may be the same. */
    struct region in;
    struct region out;
    bool has_one_buffer;
    bool lacks_regions;
    bool has_failed;
};

/* Packed bytes of the call's data. */
struct span {
    uint64_t first;
    uint64_t bytes;
};

static struct region part_of(struct region whole, struct span span)
{
    return region_part(whole, span.first, span.bytes);
}

static struct span overlap_of(struct span one, struct span other)
{
    uint64_t first = larger(one.first, other.first);
    uint64_t end = smaller(one.first + one.bytes, other.first + other.bytes);
    return (struct span){first, end - smaller(first, end)};
}

/* Of a region that holds `held`. */
static struct region part_within(struct region region, struct span held, struct span wanted)
{
    struct span both = overlap_of(held, wanted);
    return region_part(region, both.first - held.first, both.bytes);
}

/* Empty for a member that has no rail, or whose rail is not needed. */
static struct span share_of(const struct work *work, struct span all, int member)
{
    uint64_t rails = (uint64_t)work->hierarchy->rails;
    uint64_t length = round_up(larger((all.bytes + rails - 1) / rails, LEAST_SHARE), NETWORK_GRAIN);
    return overlap_of(all, (struct span){all.first + (uint64_t)member * length, length});
}

static struct exchange new_exchange(const struct work *work, enum pattern pattern)
{
    struct hierarchy *hierarchy = work->hierarchy;
    return (struct exchange){.channel = &hierarchy->channel,
                             .local_ranks = hierarchy->local_ranks,
                             .pattern = pattern,
                             .reduces = pattern >= REDUCE,
                             .reduction = work->reduction,
                             .is_unlisted = work->lacks_regions,
                             .blocks = {hierarchy->blocks[SENDS], hierarchy->blocks[RECEIVES]}};
}

static void add_block(struct exchange *exchange, enum side_index side, struct region region,
                      int peer, int index)
{
    exchange->blocks[side][exchange->counts[side]++] =
        (struct exchange_block){.region = region, .peer = peer, .index = index};
}

static void run_exchange(struct work *work, struct exchange *exchange)
{
    if (work->size > 1) {
        exchange_choose_contexts(exchange);
        exchange_await(exchange);
        work->has_failed |= exchange->state.result != MPI_SUCCESS;
    }
}

/* Makes the call on this member's rail, unless a rank of this node has died: the MPI would wait for
 * that one for ever. */
static void cross(struct work *work, struct network_call call)
{
    const struct hierarchy *hierarchy = work->hierarchy;
    call.rail = &hierarchy->rail;
    call.rank = hierarchy->rail.rank;
    call.size = hierarchy->rail.size;
    work->has_failed |= call.bytes > 0 && !hierarchy->channel.is_broken && !network_run(&call);
}

/* Each member has its share in `out`, and gets the others'. */
static void swap_shares(struct work *work, struct span all)
{
    struct exchange exchange = new_exchange(work, ALLGATHER);
    for (int member = 0; member < work->size; member++) {
        struct region share = part_of(work->out, share_of(work, all, member));
        add_block(&exchange, member == work->own ? SENDS : RECEIVES, share,
                  member == work->own ? -1 : member, 0);
    }
    run_exchange(work, &exchange);
}

static void broadcast(struct work *work, struct span all)
{
    const struct hierarchy *hierarchy = work->hierarchy;
    int root = work->collective->root;
    struct span share = share_of(work, all, work->own);
    struct network_call call = {BROADCAST, .bytes = share.bytes, .root = hierarchy->node_of[root]};
    if (call.root == hierarchy->rail.rank) {
        struct exchange exchange = new_exchange(work, BROADCAST);
        while (hierarchy->members[exchange.root] != root) {
            exchange.root++;
        }
        bool is_root = exchange.root == work->own;
        struct region data = is_root ? work->in : work->out;
        add_block(&exchange, is_root ? SENDS : RECEIVES, data, is_root ? -1 : exchange.root, 0);
        run_exchange(work, &exchange);
        call.from = part_of(data, share);
    } else {
        call.to = part_of(work->out, share);
    }
    cross(work, call);
    if (call.root != hierarchy->rail.rank) {
        swap_shares(work, all);
    }
}

/* Leaves this member's share of the result in `room`, if its node is `root` or that is every node.
 */
static void reduce_shares(struct work *work, struct span all, struct region room, int root)
{
    struct exchange exchange = new_exchange(work, REDUCE_SCATTER);
    for (int member = 0; member < work->size; member++) {
        add_block(&exchange, SENDS, part_of(work->in, share_of(work, all, member)), member, 0);
    }
    add_block(&exchange, RECEIVES, room, 0, work->own);
    run_exchange(work, &exchange);
    struct span share = share_of(work, all, work->own);
    bool gets_result = root == EVERY_NODE || root == work->hierarchy->rail.rank;
    struct network_call call = {.pattern = REDUCE,
                                .to = region_part(room, 0, gets_result ? share.bytes : 0),
                                .from = work->size > 1 ? room : part_of(work->in, share),
                                .bytes = share.bytes,
                                .root = root,
                                .reduction = work->reduction};
    cross(work, call);
}

static void allreduce(struct work *work, struct span all)
{
    reduce_shares(work, all, part_of(work->out, share_of(work, all, work->own)), EVERY_NODE);
    swap_shares(work, all);
}

/* What each member gets of the result. */
static void find_results(const struct work *work, struct span all, struct span *results)
{
    const struct collective_call *collective = work->collective;
    uint64_t first = 0;
    for (int member = 0, rank = 0; member < work->size; rank++) {
        uint64_t bytes = collective->pattern == REDUCE
                             ? (rank == collective->root ? all.bytes : 0)
                             : (uint64_t)collective_share(collective, rank) * work->reduction.size;
        if (rank == work->hierarchy->members[member]) {
            results[member++] = (struct span){first, bytes};
        }
        first += bytes;
    }
}

static void hand_out(struct work *work, struct span slab, struct region room,
                     const struct span *results)
{
    struct exchange exchange = new_exchange(work, ALLTOALL);
    bool is_wanted = false;
    for (int member = 0; member < work->size; member++) {
        struct span held = share_of(work, slab, work->own);
        struct span coming = share_of(work, slab, member);
        add_block(&exchange, SENDS, part_within(room, held, results[member]), member, 0);
        add_block(&exchange, RECEIVES, part_within(work->out, results[work->own], coming), member,
                  work->own);
        is_wanted |= overlap_of(slab, results[member]).bytes > 0;
    }
    if (work->size == 1 && !work->lacks_regions) {
        work->has_failed |=
            !copy_now(exchange.blocks[RECEIVES][0].region, exchange.blocks[SENDS][0].region);
    } else if (is_wanted) {
        run_exchange(work, &exchange);
    }
}

/* For the reductions whose receive buffers have no room for the shares. Those lie in scratch
 * memory, which takes a slab of the vector at a time. In place, a result only ever lands on input
 * that has been used. */
static void reduce_in_slabs(struct work *work, struct span all)
{
    const struct hierarchy *hierarchy = work->hierarchy;
    const struct collective_call *collective = work->collective;
    int root = collective->pattern == REDUCE ? hierarchy->node_of[collective->root] : EVERY_NODE;
    struct span results[MOST_CHANNEL_RANKS] = {{0}};
    find_results(work, all, results);
    struct span slab = {0, smaller(all.bytes, (uint64_t)hierarchy->rails * LARGEST_SCRATCH)};
    bool needs_scratch = work->size > 1 || root == EVERY_NODE;
    uint64_t bytes = needs_scratch ? share_of(work, slab, work->own).bytes : 0;
    struct ring_room on_device = {0};
    struct bounce *on_host = NULL;
    if (bytes > 0 && (work->size == 1 || !region_is_on_gpu(work->in) ||
                      ring_room_take(&on_device, bytes, work->in.memory, RING_ROOM_FOR_ANY))) {
        on_host = bounce_take(work->in.memory, bytes);
        if (on_host == NULL) {
            error_out_of_memory();
            work->lacks_regions = true;
        }
    }
    struct region scratch = on_host != NULL ? region_of_bounce(on_host) : on_device.region;
    for (; slab.first < all.bytes; slab.first += slab.bytes) {
        slab = overlap_of(all, slab);
        struct span share = share_of(work, slab, work->own);
        struct region room = needs_scratch
                                 ? region_part(scratch, 0, work->lacks_regions ? 0 : share.bytes)
                                 : part_of(work->out, share);
        reduce_shares(work, slab, room, root);
        if (needs_scratch) {
            hand_out(work, slab, room, results);
        }
    }
    ring_room_give(&on_device);
    bounce_give(on_host);
}

/* Every member has a rail, which gathers the blocks of its own ranks. */
static void allgather(struct work *work, struct span all)
{
    const struct hierarchy *hierarchy = work->hierarchy;
    int ranks = hierarchy->rail.size * work->size;
    uint64_t bytes = all.bytes / (uint64_t)ranks;
    uint64_t places[MOST_BLOCKS] = {0};
    uint8_t members_seen[MOST_BLOCKS] = {0};
    struct exchange exchange = new_exchange(work, ALLGATHER);
    exchange.counts[SENDS] = hierarchy->rail.size;
    for (int rank = 0; rank < ranks; rank++) {
        int home = hierarchy->node_of[rank];
        int member = members_seen[home]++;
        struct region block = region_part(work->out, (uint64_t)rank * bytes, bytes);
        if (member == work->own) {
            places[home] = (uint64_t)rank * bytes;
            exchange.blocks[SENDS][home] = (struct exchange_block){.region = block, .peer = -1};
        } else {
            add_block(&exchange, RECEIVES, block, member, home);
        }
    }
    uint64_t *own_place = &places[hierarchy->rail.rank];
    struct network_call call = {ALLGATHER, .bytes = bytes, .from = work->in, .to = work->out,
                                .places = places};
    if (work->has_one_buffer) {
        call.from = region_part(work->out, *own_place, bytes);
        *own_place = NOWHERE;
    }
    cross(work, call);
    run_exchange(work, &exchange);
}

/* Each block has one receiver, so a node has nothing to share, and the ranks need no rails. */
static void move_personal_blocks(struct work *work, struct span all, const struct plan *plan)
{
    const struct comm *comm = plan->comm;
    enum pattern pattern = work->collective->pattern;
    int root = work->collective->root;
    uint64_t bytes = all.bytes / (uint64_t)comm->size;
    uint64_t places[MOST_PERSONAL_RANKS];
    bool keeps_own = work->has_one_buffer && pattern != ALLTOALL;
    for (int rank = 0; rank < comm->size; rank++) {
        places[rank] = keeps_own && rank == root ? NOWHERE : (uint64_t)rank * bytes;
    }
    bool gets_all = pattern == ALLTOALL || (pattern == GATHER && comm->rank == root);
    struct network_call call = {.pattern = pattern,
                                .comm = comm->handle,
                                .rank = comm->rank,
                                .size = comm->size,
                                .root = root,
                                .bytes = bytes,
                                .from = region_part(work->in, 0, keeps_own ? 0 : all.bytes),
                                .to = work->out,
                                .places = gets_all ? places : NULL,
                                .keeps_own_block = plan->send.own == OWN_UNTOUCHED};
    work->has_failed |= !network_run(&call);
}

/* Its blocks lie end to end. */
static struct region hold_buffer(struct work *work, const struct use *use)
{
    struct region region = {0};
    if (use->operand != NULL && use->operand->count > 0) {
        const struct operand *operand = use->operand;
        struct block whole = {operand->buffer, operand->count * use->blocks, .type = operand->type};
        work->lacks_regions |= block_hold_region(use, whole, &region) != MPI_SUCCESS;
    }
    return region;
}

bool stages_run(struct hierarchy *hierarchy, const struct collective_query *asked,
                struct reduction reduction, uint64_t bytes)
{
    const struct plan *plan = asked->plan;
    struct work work = {.hierarchy = hierarchy,
                        .collective = asked->collective,
                        .reduction = reduction,
                        .own = hierarchy->channel.rank,
                        .size = hierarchy->channel.size,
                        .has_one_buffer = plan->send.operand == NULL};
    work.out = hold_buffer(&work, &plan->receive);
    work.in = hold_buffer(&work, work.has_one_buffer ? &plan->receive : &plan->send);
    struct span all = {0, bytes};
    switch (asked->collective->pattern) {
    case BROADCAST:
        broadcast(&work, all);
        break;
    case ALLGATHER:
        allgather(&work, all);
        break;
    case ALLREDUCE:
        allreduce(&work, all);
        break;
    case REDUCE:
    case REDUCE_SCATTER:
        reduce_in_slabs(&work, all);
        break;
    default:
        move_personal_blocks(&work, all, plan);
    }
    layout_release(work.in.slice.layout);
    layout_release(work.out.slice.layout);
    return !work.has_failed && !work.lacks_regions;
}
