/* A large file transfer as several calls of the MPI, so that the GPU's copies overlap them and the
 * pinned memory does not grow with the buffer. */
#include "common/log.h"
#include "common/settings.h"
#include "common/smaller.h"
#include "intercept/copy/pipeline.h"
#include "intercept/core/errors.h"
#include "intercept/io/file_ranks.h"
#include "intercept/io/protocols.h"
#include "intercept/io/read_bounds.h"

enum {
    SMALLEST_CHUNK = 256 << 10,
    LARGEST_CHUNK = 16 << 20, /* what ROMIO aggregates at a time */
    CHUNKS_IN_PINNED_LIMIT = 8
};

/* A transfer of several rounds. In each, every rank concerned makes one call of the MPI. */
struct rounds {
    struct plan *plan;
    struct file_call *transfer;
    uint64_t bytes;
    uint64_t bytes_in_file; /* of those, if a read's status does not say */
    uint64_t chunk_size;    /* 0: this rank's buffer goes whole, in the first round */
    MPI_Offset start;
    struct datatype *type; /* held */
    struct pipeline pipeline;
    MPI_Count moved;
    bool has_fallen_short;
    int raised;   /* an error that has been through the handler */
    int unraised; /* one that is kept until the other ranks know of it */
};

static void rounds_clear(struct rounds *rounds)
{
    pipeline_finish(&rounds->pipeline);
    datatype_release(rounds->type);
}

static bool has_failed(const struct rounds *rounds)
{
    return rounds->raised != MPI_SUCCESS || rounds->unraised != MPI_SUCCESS;
}

/* Offsets count elements, so a chunk holds whole ones. */
static uint64_t choose_chunk_size(const struct rounds *rounds)
{
    const struct use *use = use_of_transfer(rounds->plan, rounds->transfer);
    uint64_t element = rounds->transfer->view.element_size;
    uint64_t size = LARGEST_CHUNK;
    while (size > SMALLEST_CHUNK && size > settings.pinned_limit / CHUNKS_IN_PINNED_LIMIT) {
        size /= 2;
    }
    if (!use_needs_staging(use) || use->mixed || rounds->bytes <= size || element == 0 ||
        rounds->bytes % element != 0) {
        return 0;
    }
    if (pointer_may_move(rounds->transfer)) {
        return 0;
    }
    /* In atomic mode no other access may come between two chunks. */
    int is_atomic = 1;
    pmpi.File_get_atomicity(rounds->transfer->call.file, &is_atomic);
    return is_atomic ? 0 : size - size % element;
}

/* Returns how many the MPI says it has moved. */
static MPI_Count call_with_bytes(struct rounds *rounds, void *bytes, uint64_t count)
{
    struct file_call *transfer = rounds->transfer;
    transfer->data = (struct operand){.buffer = bytes, .count = (MPI_Count)count, .type = MPI_BYTE};
    MPI_Status status = {0};
    pmpi.Status_set_elements_x(&status, MPI_BYTE, (MPI_Count)count + 1);
    MPI_Status *given = transfer->call.status;
    transfer->call.status = &status;
    int error = call_invoke(&transfer->call);
    transfer->call.status = given;
    MPI_Count moved = 0;
    if (error == MPI_SUCCESS && count > 0) {
        pmpi.Get_elements_x(&status, MPI_BYTE, &moved);
        /* MPICH 5 reports success once a user's handler has seen the error, and sets no status. */
        error = moved > (MPI_Count)count ? MPI_ERR_IO : MPI_SUCCESS;
    }
    if (error != MPI_SUCCESS) {
        rounds->raised = error;
        return 0;
    }
    return moved;
}

static void take_part_without_data(struct rounds *rounds)
{
    char nothing = 0;
    if (!rounds->transfer->alone) {
        call_with_bytes(rounds, &nothing, 0);
    }
}

/* Each of these two returns whether it has called the MPI. */
static bool move_whole(struct rounds *rounds)
{
    rounds->raised = transfer_prepare(rounds->plan, rounds->transfer);
    if (has_failed(rounds)) {
        return false;
    }
    rounds->raised = transfer_invoke(rounds->plan, rounds->transfer);
    return true;
}

/* Chunks past the end of the file are asked for too, so that its pointer ends where the MPI would
 * have put it. */
static bool move_chunk(struct rounds *rounds)
{
    struct file_call *transfer = rounds->transfer;
    if (has_failed(rounds)) {
        return false;
    }
    struct chunk *chunk = pipeline_next(&rounds->pipeline);
    if (chunk == NULL) {
        rounds->unraised = rounds->pipeline.has_failed ? MPI_ERR_OTHER : MPI_SUCCESS;
        return false;
    }
    uint64_t size = chunk->bytes;
    chunk->bytes = 0; /* also if an error handler throws */
    call_took(&transfer->call, chunk->is_pinned ? PATH_PINNED : PATH_PAGEABLE);
    transfer->offset = rounds->start + (MPI_Offset)(chunk->first / transfer->view.element_size);
    uint64_t in_file =
        smaller(size, rounds->bytes_in_file - smaller(rounds->bytes_in_file, chunk->first));
    mark_unread(chunk->data + in_file, size - in_file);
    uint64_t moved = (uint64_t)call_with_bytes(rounds, chunk->data, size);
    moved = rounds->has_fallen_short ? 0 : moved;
    rounds->has_fallen_short = moved < size;
    rounds->moved += (MPI_Count)moved;
    if (transfer->reads && !has_failed(rounds)) {
        chunk->bytes = rounds->plan->operation.trusts_status
                           ? moved
                           : in_file + count_read(chunk->data + in_file, size - in_file);
    }
    return true;
}

static void run_round(struct rounds *rounds, uint64_t round)
{
    bool has_called =
        rounds->chunk_size != 0 ? move_chunk(rounds) : round == 0 && move_whole(rounds);
    if (!has_called) {
        take_part_without_data(rounds);
    }
}

static void start_pipeline(struct rounds *rounds)
{
    struct plan *plan = rounds->plan;
    struct file_call *transfer = rounds->transfer;
    /* With nothing staged, this only counts the buffer and meets the program's GPU work. */
    rounds->raised = plan_begin(plan, &transfer->call);
    if (has_failed(rounds)) {
        return;
    }
    rounds->bytes_in_file = transfer->reads && !plan->operation.trusts_status
                                ? read_bounds_of(transfer, rounds->bytes).most
                                : rounds->bytes;
    rounds->unraised = datatype_hold(transfer->data.type, &rounds->type);
    if (rounds->unraised == MPI_SUCCESS) {
        rounds->pipeline.chunk_size = rounds->chunk_size;
        *(transfer->reads ? &rounds->pipeline.to : &rounds->pipeline.from) = (struct region){
            .slice = datatype_slice(rounds->type, transfer->data.buffer, 0, rounds->bytes),
            .memory = use_of_transfer(plan, transfer)->memory};
    }
}

static int finish(struct rounds *rounds)
{
    struct call *call = &rounds->transfer->call;
    if (!pipeline_finish(&rounds->pipeline) && !has_failed(rounds)) {
        rounds->unraised = MPI_ERR_OTHER;
    }
    if (rounds->chunk_size != 0 && call->status != MPI_STATUS_IGNORE) {
        pmpi.Status_set_elements_x(call->status, MPI_BYTE, rounds->moved);
        pmpi.Status_set_cancelled(call->status, 0);
    }
    if (rounds->raised == MPI_SUCCESS && rounds->unraised != MPI_SUCCESS) {
        return call_fail(call, rounds->unraised);
    }
    return rounds->raised;
}

static int start(struct query *query)
{
    struct plan *plan = ((struct transfer_query *)query)->plan;
    struct file_call *transfer = ((struct transfer_query *)query)->transfer;
    const struct file_ranks *ranks = transfer->alone ? NULL : file_ranks_find(transfer->call.file);
    if (!transfer->alone && ranks == NULL) {
        return decline(query, "the file's ranks cannot agree on the number of chunks");
    }
    struct rounds rounds
        __attribute__((cleanup(rounds_clear))) = {.plan = plan,
                                                  .transfer = transfer,
                                                  .bytes = bytes_of_transfer(plan, transfer),
                                                  .start = transfer->offset};
    uint64_t chunk_size = rounds.chunk_size = choose_chunk_size(&rounds);
    long own_rounds = chunk_size != 0 ? (long)((rounds.bytes - 1) / chunk_size) + 1 : 1;
    /* If one has bad arguments, all make the one call that they would have made. */
    bool is_valid = transfer->offset >= 0 && plan_is_valid(plan);
    long all_rounds = file_ranks_largest(ranks, is_valid ? own_rounds : FILE_VETO);
    if (all_rounds == 1 || all_rounds == FILE_VETO) {
        return decline(
            query, "one chunk holds it, or the view, the mode or the arguments allow no chunks");
    }
    if (chunk_size != 0) {
        start_pipeline(&rounds);
    }
    /* All ranks stop together at a failure, or its handler would run again in each round. */
    long done = 0;
    do {
        run_round(&rounds, (uint64_t)done++);
    } while (done < all_rounds &&
             file_ranks_largest(ranks, has_failed(&rounds) ? FILE_VETO : 0) == 0);
    if (done < own_rounds && !has_failed(&rounds)) {
        log_error("a collective file transfer was broken off, since it failed on another rank");
        rounds.unraised = MPI_ERR_IO;
    }
    return finish(&rounds);
}

const struct protocol pipelined_transfer = {.name = "pipelined", .start = start};
