#include "intercept/coll/shared_rings.h"

#include "common/log.h"
#include "common/smaller.h"
#include "intercept/copy/pipeline.h"
#include "intercept/core/layer.h"
#include "intercept/node/slots.h"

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
    uint16_t has_gpu_memory;
    uint16_t is_doubtful;
};

struct run {
    const struct exchange *exchange;
    int pieces;    /* in a chunk: one, or one for each rank */
    uint64_t step; /* the bytes of a block in each piece */
    uint64_t chunks;
    struct extent extent;
    struct pipeline down;
    struct batch up;
    struct ballot ballots[MOST_EXCHANGE_RANKS];
};

static void cut_into_chunks(struct run *run)
{
    const struct exchange *exchange = run->exchange;
    run->pieces = exchange->pattern == ALLTOALL ? exchange->comm->size : 1;
    uint64_t chunk = exchange->share * (uint64_t)run->pieces / CHUNKS_WANTED;
    chunk = chunk < LEAST_CHUNK ? LEAST_CHUNK : smaller(chunk, LARGEST_CHUNK);
    run->step = round_up(smaller(chunk / (uint64_t)run->pieces, exchange->share), GRAIN);
    run->chunks = (exchange->share + run->step - 1) / run->step;
}

static uint64_t bytes_in(const struct run *run, uint64_t chunk)
{
    return smaller(run->step, run->exchange->share - chunk * run->step);
}

static uint64_t room_needed(const struct run *run)
{
    return smaller(run->chunks, CHUNKS_IN_USE) * (uint64_t)run->pieces * run->step;
}

static struct region room_of(const struct run *run, int rank, struct memory near)
{
    const struct ballot *ballot = &run->ballots[rank];
    return node_ring_region(run->exchange->comm->local_ranks[rank], ballot->segment, ballot->offset,
                            room_needed(run), near);
}

/* A piece of a chunk in a rank's ring. */
static struct region piece_at(const struct run *run, int rank, uint64_t chunk, int piece,
                              struct memory near)
{
    uint64_t index = chunk % CHUNKS_IN_USE * (uint64_t)run->pieces + (uint64_t)piece;
    return region_part(room_of(run, rank, near), index * run->step, bytes_in(run, chunk));
}

static void set_up_download(struct run *run)
{
    const struct exchange *exchange = run->exchange;
    int rank = exchange->comm->rank;
    uint64_t first =
        exchange->pattern == ALLGATHER && exchange->in_place ? (uint64_t)rank * exchange->share : 0;
    run->down = (struct pipeline){.from = region_part(exchange->from, first, UINT64_MAX),
                                  .bytes = exchange->share,
                                  .chunk_size = run->step,
                                  .blocks = run->pieces,
                                  .through = room_of(run, rank, exchange->from.memory)};
}

static void upload(struct run *run, uint64_t chunk)
{
    const struct exchange *exchange = run->exchange;
    int own = exchange->comm->rank;
    for (int rank = 0; rank < (exchange->pattern == ALLREDUCE ? 1 : exchange->comm->size); rank++) {
        if (!exchange->in_place || rank != own || exchange->pattern == ALLREDUCE) {
            uint64_t first = (uint64_t)rank * exchange->share + chunk * run->step;
            copy_start(&run->up, region_part(exchange->to, first, bytes_in(run, chunk)),
                       piece_at(run, rank, chunk, exchange->pattern == ALLTOALL ? own : 0,
                                exchange->to.memory));
        }
    }
}

/* Each rank folds one part into rank 0's chunk, in the order of the ranks, so that the result
 * depends on neither the chunks nor the kinds of memory. */
static void reduce(const struct run *run, uint64_t chunk)
{
    const struct comm *comm = run->exchange->comm;
    struct memory host = {.kind = MEMORY_HOST};
    uint64_t bytes = bytes_in(run, chunk);
    uint64_t part = (bytes / (uint64_t)comm->size + GRAIN) / GRAIN * GRAIN;
    uint64_t first = smaller(part * (uint64_t)comm->rank, bytes);
    char *values = region_start(piece_at(run, 0, chunk, 0, host)) + first;
    for (int rank = 1; rank < comm->size; rank++) {
        reduction_apply(run->exchange->reduction, values,
                        region_start(piece_at(run, rank, chunk, 0, host)) + first,
                        smaller(part, bytes - first));
    }
}

/* A barrier, which gives all ranks the worst that any has to say. */
static enum exchange_outcome meet(const struct run *run, enum exchange_outcome own)
{
    int worst = (int)own;
    atomic_thread_fence(memory_order_seq_cst);
    int error =
        pmpi.Allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MIN, run->exchange->comm->handle);
    atomic_thread_fence(memory_order_seq_cst);
    if (worst == EXCHANGE_FAILED && own != EXCHANGE_FAILED) {
        log_error("another rank could not copy its GPU buffer in a collective");
    }
    return error == MPI_SUCCESS ? (enum exchange_outcome)worst : EXCHANGE_FAILED;
}

static enum exchange_outcome await_copies(struct run *run)
{
    bool is_sound = pipeline_finish(&run->down);
    return batch_wait(&run->up) && is_sound ? EXCHANGE_DONE : EXCHANGE_FAILED;
}

static enum exchange_outcome pass_chunks(struct run *run)
{
    bool reduces = run->exchange->pattern == ALLREDUCE;
    bool can_reach = node_open_controls();
    for (uint64_t chunk = 0; chunk < run->chunks + reduces; chunk++) {
        bool is_down = chunk == run->chunks || pipeline_next(&run->down) != NULL;
        enum exchange_outcome outcome =
            batch_wait(&run->up) && is_down ? EXCHANGE_DONE : EXCHANGE_FAILED;
        outcome = meet(run, can_reach ? outcome : EXCHANGE_NOT_POSSIBLE);
        if (outcome != EXCHANGE_DONE) {
            return outcome;
        }
        if (chunk >= reduces) {
            upload(run, chunk - reduces);
        }
        if (reduces && chunk < run->chunks) {
            reduce(run, chunk);
        }
    }
    return meet(run, await_copies(run));
}

static enum exchange_outcome count_ballots(const struct run *run)
{
    bool is_wanted = false;
    bool is_possible = true;
    bool is_doubtful = false;
    for (int rank = 0; rank < run->exchange->comm->size; rank++) {
        const struct ballot *ballot = &run->ballots[rank];
        is_wanted |= ballot->has_gpu_memory;
        is_possible &= ballot->segment >= 0;
        is_doubtful |= ballot->is_doubtful || ballot->share != run->exchange->share;
    }
    if (!is_wanted || is_doubtful) {
        return is_wanted ? EXCHANGE_DOUBTFUL : EXCHANGE_NOT_WANTED;
    }
    return is_possible ? EXCHANGE_DONE : EXCHANGE_NOT_POSSIBLE;
}

static bool take_room(struct run *run)
{
    pthread_mutex_lock(&sender_lock);
    slots_reclaim();
    bool is_taken = ring_take(&shared_ring, &run->extent, room_needed(run));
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

enum exchange_outcome exchange_run(const struct exchange *exchange, bool is_possible)
{
    struct run run __attribute__((cleanup(end_run))) = {.exchange = exchange};
    cut_into_chunks(&run);
    is_possible = is_possible && take_room(&run);

    run.ballots[exchange->comm->rank] = (struct ballot){
        exchange->share, run.extent.offset, is_possible ? run.extent.segment : -1,
        memory_is_on_gpu(exchange->from.memory) || memory_is_on_gpu(exchange->to.memory),
        exchange->is_doubtful};
    if (is_possible) {
        set_up_download(&run);
    }
    if (is_possible && memory_is_on_gpu(exchange->from.memory)) {
        pipeline_prefetch(&run.down);
    }
    if (pmpi.Allgather(MPI_IN_PLACE, 0, MPI_BYTE, run.ballots, sizeof(struct ballot), MPI_BYTE,
                       exchange->comm->handle) != MPI_SUCCESS) {
        return EXCHANGE_FAILED;
    }
    enum exchange_outcome outcome = count_ballots(&run);

    return outcome == EXCHANGE_DONE ? pass_chunks(&run) : outcome;
}
