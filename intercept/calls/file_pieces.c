#include "intercept/calls/file_pieces.h"

#include "common/log.h"
#include "common/smaller.h"
#include "intercept/calls/file_ranks.h"
#include "intercept/calls/file_read_bounds.h"
#include "intercept/stage/conveyor.h"
#include "intercept/stage/errors.h"

/* A transfer of several rounds. In each, every rank concerned makes one call of the MPI. */
struct progress {
    struct plan *plan;
    struct file_call *transfer;
    uint64_t bytes;
    uint64_t bytes_in_file; /* of those, if a read's status does not say */
    uint64_t piece_size;    /* 0: this rank's buffer goes whole, in the first round */
    MPI_Offset start;
    struct conveyor conveyor;
    MPI_Count moved;
    bool has_fallen_short;
    int raised;   /* an error that has been through the handler */
    int unraised; /* one that is kept until the other ranks know of it */
};

static void progress_clear(struct progress *progress)
{
    conveyor_stop(&progress->conveyor);
}

static bool has_failed(const struct progress *progress)
{
    return progress->raised != MPI_SUCCESS || progress->unraised != MPI_SUCCESS;
}

/* Offsets count elements, so a piece holds whole ones. */
static uint64_t choose_piece_size(const struct progress *progress)
{
    const struct use *use = use_of_transfer(progress->plan, progress->transfer);
    uint64_t element = progress->transfer->view.element_size;
    uint64_t size = conveyor_piece_size();
    if (!use_needs_staging(use) || use->mixed || progress->bytes <= size || element == 0 ||
        progress->bytes % element != 0) {
        return 0;
    }
    if (pointer_may_move(progress->transfer)) {
        return 0;
    }
    /* In atomic mode no other access may come between two pieces. */
    int is_atomic = 1;
    pmpi.File_get_atomicity(progress->transfer->call.file, &is_atomic);
    return is_atomic ? 0 : size - size % element;
}

/* Returns how many the MPI says it has moved. */
static MPI_Count call_with_bytes(struct progress *progress, void *bytes, uint64_t count)
{
    struct file_call *transfer = progress->transfer;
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
        progress->raised = error;
        return 0;
    }
    return moved;
}

static void take_part_without_data(struct progress *progress)
{
    char nothing = 0;
    if (!progress->transfer->alone) {
        call_with_bytes(progress, &nothing, 0);
    }
}

/* Each of these two returns whether it has called the MPI. */
static bool move_whole(struct progress *progress)
{
    progress->raised = transfer_prepare(progress->plan, progress->transfer);
    if (has_failed(progress)) {
        return false;
    }
    progress->raised = transfer_invoke(progress->plan, progress->transfer);
    return true;
}

/* Pieces past the end of the file are asked for too, so that its pointer ends where the MPI would
 * have put it. */
static bool move_piece(struct progress *progress, uint64_t piece)
{
    struct file_call *transfer = progress->transfer;
    uint64_t size = conveyor_size_of(&progress->conveyor, piece);
    if (size == 0 || has_failed(progress)) {
        return false;
    }
    struct bounce *bounce = conveyor_take(&progress->conveyor, piece);
    if (bounce == NULL) {
        progress->unraised = MPI_ERR_OTHER;
        return false;
    }
    call_took(&transfer->call, bounce->pinned ? PATH_PINNED : PATH_PAGEABLE);
    uint64_t first = piece * progress->piece_size;
    transfer->offset = progress->start + (MPI_Offset)(first / transfer->view.element_size);
    uint64_t in_file =
        smaller(size, progress->bytes_in_file - smaller(progress->bytes_in_file, first));
    mark_unread(bounce->bytes + in_file, size - in_file);
    uint64_t moved = (uint64_t)call_with_bytes(progress, bounce->bytes, size);
    moved = progress->has_fallen_short ? 0 : moved;
    progress->has_fallen_short = moved < size;
    progress->moved += (MPI_Count)moved;
    if (transfer->reads && !has_failed(progress)) {
        uint64_t written = progress->plan->operation.trusts_status
                               ? moved
                               : in_file + count_read(bounce->bytes + in_file, size - in_file);
        conveyor_upload(&progress->conveyor, piece, written);
    }
    return true;
}

static void run_round(struct progress *progress, uint64_t round)
{
    bool has_called = progress->piece_size != 0 ? move_piece(progress, round)
                                                : round == 0 && move_whole(progress);
    if (!has_called) {
        take_part_without_data(progress);
    }
}

static void start_conveyor(struct progress *progress)
{
    struct plan *plan = progress->plan;
    struct file_call *transfer = progress->transfer;
    /* With nothing staged, this only counts the buffer and meets the program's GPU work. */
    progress->raised = plan_begin(plan, &transfer->call);
    if (has_failed(progress)) {
        return;
    }
    progress->bytes_in_file = transfer->reads && !plan->operation.trusts_status
                                  ? read_bounds_of(transfer, progress->bytes).most
                                  : progress->bytes;
    progress->unraised = conveyor_start(&progress->conveyor, use_of_transfer(plan, transfer),
                                        progress->bytes, progress->piece_size);
}

static int finish(struct progress *progress)
{
    struct call *call = &progress->transfer->call;
    if (!conveyor_stop(&progress->conveyor) && !has_failed(progress)) {
        progress->unraised = MPI_ERR_OTHER;
    }
    if (progress->piece_size != 0 && call->status != MPI_STATUS_IGNORE) {
        pmpi.Status_set_elements_x(call->status, MPI_BYTE, progress->moved);
        pmpi.Status_set_cancelled(call->status, 0);
    }
    if (progress->raised == MPI_SUCCESS && progress->unraised != MPI_SUCCESS) {
        return call_fail(call, progress->unraised);
    }
    return progress->raised;
}

int transfer_in_pieces(struct plan *plan, struct file_call *transfer)
{
    const struct file_ranks *ranks = transfer->alone ? NULL : file_ranks_find(transfer->call.file);
    if (!transfer->alone && ranks == NULL) {
        return transfer_whole(plan, transfer);
    }
    struct progress progress
        __attribute__((cleanup(progress_clear))) = {.plan = plan,
                                                    .transfer = transfer,
                                                    .bytes = bytes_of_transfer(plan, transfer),
                                                    .start = transfer->offset};
    uint64_t piece_size = progress.piece_size = choose_piece_size(&progress);
    long own_rounds = piece_size != 0 ? (long)((progress.bytes - 1) / piece_size) + 1 : 1;
    /* If one has bad arguments, all make the one call that they would have made. */
    bool is_valid = transfer->offset >= 0 && plan_is_valid(plan);
    long rounds = file_ranks_largest(ranks, is_valid ? own_rounds : FILE_VETO);
    if (rounds == 1 || rounds == FILE_VETO) {
        return transfer_whole(plan, transfer);
    }
    if (piece_size != 0) {
        start_conveyor(&progress);
    }
    /* All ranks stop together at a failure, or its handler would run again in each round. */
    long done = 0;
    do {
        run_round(&progress, (uint64_t)done++);
    } while (done < rounds &&
             file_ranks_largest(ranks, has_failed(&progress) ? FILE_VETO : 0) == 0);
    if (done < own_rounds && !has_failed(&progress)) {
        log_error("a collective file transfer was broken off, since it failed on another rank");
        progress.unraised = MPI_ERR_IO;
    }
    return finish(&progress);
}
