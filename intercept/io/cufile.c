/* A large file transfer whose whole blocks go by cuFile. The MPI moves what lies before and after
 * them, and always the last element: so it leaves the file pointer and judges the end of the file
 * itself, and knows in MPI_File_sync that the file has been written. */
#include "common/smaller.h"
#include "intercept/cuda/storage.h"
#include "intercept/io/cufile_handles.h"
#include "intercept/io/file_ranks.h"
#include "intercept/io/protocols.h"
#include "intercept/io/read_bounds.h"

enum {
    SMALLEST_TRANSFER = 4 << 20 /* beside which the MPI's two calls and their copies are little */
};

struct direct_route {
    struct storage *storage;
    char *address; /* of the first byte */
    uint64_t bytes;
    MPI_Offset offset; /* in the view */
    uint64_t in_file;
    struct storage_move blocks;
};

/* In a collective call of several ranks, the MPI may rewrite what lies between their data. */
static bool is_unshared(const struct file_call *transfer)
{
    return transfer->alone || file_ranks_are_one(file_ranks_find(transfer->call.file));
}

/* A call that the mode forbids is the MPI's to refuse. */
static bool modes_allow(const struct file_call *transfer)
{
    int access_mode = 0;
    int is_atomic = 1;
    pmpi.File_get_amode(transfer->call.file, &access_mode);
    pmpi.File_get_atomicity(transfer->call.file, &is_atomic);
    return !is_atomic && (access_mode & (transfer->reads ? MPI_MODE_WRONLY : MPI_MODE_RDONLY)) == 0;
}

static bool locate_in_memory(struct direct_route *route, const struct operand *data)
{
    struct datatype *type;
    if (datatype_hold(data->type, &type) != MPI_SUCCESS) {
        return false;
    }
    struct slice slice = datatype_slice(type, data->buffer, 0, route->bytes);
    bool is_contiguous = slice.layout == NULL;
    route->address = slice.base;
    datatype_release(type);
    return is_contiguous;
}

static bool locate_in_file(struct direct_route *route, const struct file_call *transfer)
{
    route->offset = transfer->offset;
    if (transfer->view.has_gaps ||
        (!transfer->has_offset &&
         pmpi.File_get_position(transfer->call.file, &route->offset) != MPI_SUCCESS)) {
        return false;
    }
    int64_t start;
    int64_t end;
    if (__builtin_mul_overflow(route->offset, transfer->view.element_size, &start) ||
        __builtin_add_overflow(start, transfer->view.displacement, &start) ||
        __builtin_add_overflow(start, route->bytes, &end)) {
        return false;
    }
    route->in_file = (uint64_t)start;
    return start >= 0;
}

static bool choose_blocks(struct direct_route *route, const struct file_call *transfer,
                          struct memory memory)
{
    uint64_t size = storage_size(route->storage);
    /* A short read can leave ROMIO's pointer inside an element, where no position names it. */
    if (!transfer->has_offset && size > route->in_file &&
        size < route->in_file + transfer->view.element_size) {
        return false;
    }
    uint64_t first = round_up(route->in_file, STORAGE_BLOCK);
    uint64_t end = route->in_file + route->bytes - 1;
    end = transfer->reads && size < end ? size : end;
    end -= end % STORAGE_BLOCK;
    route->blocks = (struct storage_move){.reads = transfer->reads,
                                          .memory = memory,
                                          .address = route->address + (first - route->in_file),
                                          .in_file = first,
                                          .bytes = end - first};
    return end > first;
}

/* Returns null, or why there is none. */
static const char *find_route(struct direct_route *route, struct plan *plan,
                              const struct file_call *transfer)
{
    const struct use *use = use_of_transfer(plan, transfer);
    uint64_t bytes = bytes_of_transfer(plan, transfer);
    uint64_t element_size = transfer->view.element_size;
    if (bytes < SMALLEST_TRANSFER || !use_needs_staging(use) || use->mixed) {
        return "it serves GPU buffers from 4 MiB on";
    }
    *route =
        (struct direct_route){.storage = cufile_handle_of(transfer->call.file), .bytes = bytes};
    if (route->storage == NULL) {
        return "--gpudirect is off, or cuFile has not taken the file";
    }
    if (element_size == 0 || element_size > STORAGE_BLOCK || bytes % element_size != 0 ||
        transfer->offset < 0 || !plan_is_valid(plan)) {
        return "the view or the count does not suit it";
    }
    if (pointer_may_move(transfer) || !is_unshared(transfer) || !modes_allow(transfer)) {
        return "other ranks, other threads or the file's mode rule it out";
    }
    if (!locate_in_memory(route, &transfer->data) || !locate_in_file(route, transfer) ||
        !choose_blocks(route, transfer, use->memory)) {
        return "the data are not contiguous, or hold no whole block of the file";
    }
    return storage_serves(route->storage, use->memory) ? NULL : "cuFile does not serve this memory";
}

/* Stages bytes [*done, end) of the transfer, both being borders of elements, and adds to `*done`
 * what the MPI has moved. An error has been raised. */
static int stage_part(const struct direct_route *route, struct plan *whole,
                      struct file_call *transfer, uint64_t *done, uint64_t end)
{
    struct call *call = &transfer->call;
    transfer->data = (struct operand){
        .buffer = route->address + *done, .count = (MPI_Count)(end - *done), .type = MPI_BYTE};
    transfer->offset = route->offset + (MPI_Offset)(*done / transfer->view.element_size);
    int error = transfer->has_offset ? MPI_SUCCESS
                                     : pmpi.File_seek(call->file, transfer->offset, MPI_SEEK_SET);
    if (error != MPI_SUCCESS) {
        return error;
    }
    /* Its operation has no sizes, since the whole has been counted. */
    PLAN(part, call);
    struct use *use = use_of_transfer(&part, transfer);
    *use = *use_of_transfer(whole, transfer);
    use->bytes_read = use->reads ? end - *done : 0;
    use->bytes_written = use->writes ? end - *done : 0;
    part.has_synced = true;
    (transfer->reads ? &part.operation.receive : &part.operation.send)->memory = use->memory;
    part.operation.trusts_status = whole->operation.trusts_status;

    MPI_Status status = {0};
    MPI_Status *given = call->status;
    call->status = &status;
    struct transfer_query asked = {plan_query(&part, call, -1), &part, transfer};
    error = pipelined_transfer.start(&asked.query);
    error = error == PROTOCOL_DECLINED ? transfer_whole(&part, transfer) : error;
    call->status = given;
    MPI_Count moved = 0;
    pmpi.Get_elements_x(&status, MPI_BYTE, &moved);
    *done += (uint64_t)moved;
    return error;
}

/* An element that straddles an end of the blocks is moved by both cuFile and the MPI. */
static int transfer_directly(const struct direct_route *route, struct plan *plan,
                             struct file_call *transfer)
{
    struct call *call = &transfer->call;
    uint64_t element = transfer->view.element_size;
    uint64_t before_blocks = route->blocks.in_file - route->in_file;
    uint64_t head = round_up(before_blocks, element);
    uint64_t done = 0;
    /* With nothing staged, this only counts the buffer and meets the program's GPU work. */
    int error = plan_begin(plan, call);
    if (error == MPI_SUCCESS && head > 0) {
        error = stage_part(route, plan, transfer, &done, head);
    }
    if (error == MPI_SUCCESS && done == head) {
        uint64_t moved = storage_move(route->storage, &route->blocks);
        if (moved > 0) {
            call_took(call, PATH_CUFILE);
            done = (before_blocks + moved) / element * element;
        }
        error = stage_part(route, plan, transfer, &done, route->bytes);
    }
    if (call->status != MPI_STATUS_IGNORE) {
        pmpi.Status_set_elements_x(call->status, MPI_BYTE, (MPI_Count)done);
        pmpi.Status_set_cancelled(call->status, 0);
    }
    return error;
}

static int start(struct query *query)
{
    const struct transfer_query *asked = (const struct transfer_query *)query;
    struct direct_route route;
    const char *refusal = find_route(&route, asked->plan, asked->transfer);
    return refusal != NULL ? decline(query, refusal)
                           : transfer_directly(&route, asked->plan, asked->transfer);
}

const struct protocol cufile_transfer = {.name = "cufile", .start = start};
