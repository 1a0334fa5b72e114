#include "intercept/calls/relay.h"

#include "common/log.h"
#include "common/smaller.h"
#include "intercept/stage/layer.h"
#include "intercept/stage/shortcut/slots.h"

enum {
    /* A chunk is rewritten only after it has come down, been reduced, and gone up everywhere. */
    CHUNKS_IN_USE = 4,
    LEAST_CHUNK = 256 << 10,
    LARGEST_CHUNK = 1 << 20,
    CHUNKS_WANTED = 8,
    GRAIN = 256 /* whole elements and whole cache lines */
};

struct ballot {
    uint64_t share;
    uint64_t offset;
    int32_t segment; /* -1: this rank cannot take part */
    int16_t has_gpu_memory;
    int16_t is_doubtful;
};

struct run {
    const struct relay *relay;
    int pieces;    /* in a chunk: one, or one for each rank */
    uint64_t step; /* the bytes of a block in each piece */
    uint64_t chunks;
    struct extent extent;
    struct gpu_batch down;
    struct gpu_batch up;
    struct ballot ballots[MOST_RELAY_RANKS];
};

static void cut_into_chunks(struct run *run)
{
    const struct relay *relay = run->relay;
    run->pieces = relay->pattern == ALLTOALL ? relay->comm->size : 1;
    uint64_t chunk = relay->share * (uint64_t)run->pieces / CHUNKS_WANTED;
    chunk = chunk < LEAST_CHUNK ? LEAST_CHUNK : smaller(chunk, LARGEST_CHUNK);
    run->step = (smaller(chunk / (uint64_t)run->pieces, relay->share) + GRAIN - 1) / GRAIN * GRAIN;
    run->chunks = (relay->share + run->step - 1) / run->step;
}

static uint64_t bytes_in(const struct run *run, uint64_t chunk)
{
    return smaller(run->step, run->relay->share - chunk * run->step);
}

/* A piece of a chunk in a rank's ring. */
static struct bounce piece_at(const struct run *run, int rank, uint64_t chunk, int piece,
                              struct memory near)
{
    const struct ballot *ballot = &run->ballots[rank];
    struct bounce bounce = node_segment(run->relay->comm->places[rank], ballot->segment, near);
    bounce.bytes += ballot->offset +
                    (chunk % CHUNKS_IN_USE * (uint64_t)run->pieces + (uint64_t)piece) * run->step;
    bounce.size = run->step;
    return bounce;
}

static struct stretch stretch_in(const struct run *run, const struct relay_side *side, int block,
                                 uint64_t chunk)
{
    return datatype_stretch(side->type, side->buffer,
                            (uint64_t)block * run->relay->share + chunk * run->step,
                            bytes_in(run, chunk));
}

static void bring_down(struct run *run, uint64_t chunk)
{
    const struct relay *relay = run->relay;
    int rank = relay->comm->rank;
    for (int piece = 0; piece < run->pieces; piece++) {
        int block = relay->pattern == ALLGATHER && relay->in_place ? rank : piece;
        struct stretch stretch = stretch_in(run, &relay->from, block, chunk);
        struct bounce bounce = piece_at(run, rank, chunk, piece, relay->from.memory);
        if (memory_is_on_gpu(relay->from.memory)) {
            gpu_download(&run->down, relay->from.memory, &stretch, &bounce, 0);
        } else {
            layout_pack(&stretch, bounce.bytes);
        }
    }
}

static void take_up(struct run *run, uint64_t chunk)
{
    const struct relay *relay = run->relay;
    int own = relay->comm->rank;
    for (int rank = 0; rank < (relay->pattern == ALLREDUCE ? 1 : relay->comm->size); rank++) {
        if (relay->in_place && rank == own && relay->pattern != ALLREDUCE) {
            continue;
        }
        struct stretch stretch = stretch_in(run, &relay->to, rank, chunk);
        struct bounce bounce =
            piece_at(run, rank, chunk, relay->pattern == ALLTOALL ? own : 0, relay->to.memory);
        if (memory_is_on_gpu(relay->to.memory)) {
            gpu_upload(&run->up, relay->to.memory, &stretch, &bounce, 0);
        } else {
            layout_unpack(&stretch, bounce.bytes);
        }
    }
}

/* Each rank folds one slice into rank 0's chunk, in the order of the ranks, so that the result
 * depends on neither the chunks nor the kinds of memory. */
static void reduce(const struct run *run, uint64_t chunk)
{
    const struct comm *comm = run->relay->comm;
    struct memory host = {.kind = MEMORY_HOST};
    uint64_t bytes = bytes_in(run, chunk);
    uint64_t slice = (bytes / (uint64_t)comm->size + GRAIN) / GRAIN * GRAIN;
    uint64_t first = smaller(slice * (uint64_t)comm->rank, bytes);
    char *values = piece_at(run, 0, chunk, 0, host).bytes + first;
    for (int rank = 1; rank < comm->size; rank++) {
        reduction_apply(run->relay->reduction, values,
                        piece_at(run, rank, chunk, 0, host).bytes + first,
                        smaller(slice, bytes - first));
    }
}

/* A barrier, which gives all ranks the worst that any has to say. */
static enum relay_outcome meet(const struct run *run, enum relay_outcome own)
{
    int worst = (int)own;
    atomic_thread_fence(memory_order_seq_cst);
    int error = pmpi.Allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MIN, run->relay->comm->handle);
    atomic_thread_fence(memory_order_seq_cst);
    if (worst == RELAY_FAILED && own != RELAY_FAILED) {
        log_error("another rank could not copy its GPU buffer in a collective");
    }
    return error == MPI_SUCCESS ? (enum relay_outcome)worst : RELAY_FAILED;
}

static enum relay_outcome await_copies(struct run *run)
{
    bool is_sound = gpu_await(&run->down);
    return gpu_await(&run->up) && is_sound ? RELAY_DONE : RELAY_FAILED;
}

/* The first chunk is on its way down. */
static enum relay_outcome pass_chunks(struct run *run)
{
    bool reduces = run->relay->pattern == ALLREDUCE;
    bool can_reach = node_open_boards();
    for (uint64_t chunk = 0; chunk < run->chunks + reduces; chunk++) {
        enum relay_outcome outcome = await_copies(run);
        if (chunk + 1 < run->chunks) {
            bring_down(run, chunk + 1);
        }
        outcome = meet(run, can_reach ? outcome : RELAY_NOT_POSSIBLE);
        if (outcome != RELAY_DONE) {
            return outcome;
        }
        if (chunk >= reduces) {
            take_up(run, chunk - reduces);
        }
        if (reduces && chunk < run->chunks) {
            reduce(run, chunk);
        }
    }
    return meet(run, await_copies(run));
}

static enum relay_outcome count_ballots(const struct run *run)
{
    bool is_wanted = false;
    bool is_possible = true;
    bool is_doubtful = false;
    for (int rank = 0; rank < run->relay->comm->size; rank++) {
        const struct ballot *ballot = &run->ballots[rank];
        is_wanted |= ballot->has_gpu_memory;
        is_possible &= ballot->segment >= 0;
        is_doubtful |= ballot->is_doubtful || ballot->share != run->relay->share;
    }
    if (!is_wanted || is_doubtful) {
        return is_wanted ? RELAY_DOUBTFUL : RELAY_NOT_WANTED;
    }
    return is_possible ? RELAY_DONE : RELAY_NOT_POSSIBLE;
}

static bool take_room(struct run *run)
{
    uint64_t bytes = smaller(run->chunks, CHUNKS_IN_USE) * (uint64_t)run->pieces * run->step;
    pthread_mutex_lock(&sender_lock);
    slots_reclaim();
    bool is_taken = ring_take(&shared_ring, &run->extent, bytes);
    pthread_mutex_unlock(&sender_lock);
    return is_taken;
}

static void end_run(struct run *run)
{
    await_copies(run);
    pthread_mutex_lock(&sender_lock);
    ring_give(&shared_ring, &run->extent);
    pthread_mutex_unlock(&sender_lock);
}

enum relay_outcome relay_run(const struct relay *relay, bool is_possible)
{
    struct run run __attribute__((cleanup(end_run))) = {.relay = relay};
    cut_into_chunks(&run);
    is_possible = is_possible && take_room(&run);
    bool starts_early = is_possible && memory_is_on_gpu(relay->from.memory);
    run.ballots[relay->comm->rank] =
        (struct ballot){relay->share, run.extent.offset, is_possible ? run.extent.segment : -1,
                        memory_is_on_gpu(relay->from.memory) || memory_is_on_gpu(relay->to.memory),
                        relay->is_doubtful};
    if (starts_early) {
        bring_down(&run, 0);
    }
    if (pmpi.Allgather(MPI_IN_PLACE, 0, MPI_BYTE, run.ballots, sizeof(struct ballot), MPI_BYTE,
                       relay->comm->handle) != MPI_SUCCESS) {
        return RELAY_FAILED;
    }
    enum relay_outcome outcome = count_ballots(&run);
    if (outcome == RELAY_DONE && !starts_early) {
        bring_down(&run, 0);
    }
    return outcome == RELAY_DONE ? pass_chunks(&run) : outcome;
}
