#include "intercept/io/read_bounds.h"

#include "common/smaller.h"
#include "intercept/core/errors.h"

#include <stdlib.h>
#include <string.h>

/* It has no 0, which is what rubbish and devices mostly give. */
static const char mark[] = "\xb5\x9e\xd3\x87\xe9\xa1\xcd\x93";

enum {
    MARK_SIZE = sizeof mark - 1
};

void mark_unread(char *bytes, uint64_t size)
{
    uint64_t done = 0;
    for (; done + MARK_SIZE <= size; done += MARK_SIZE) {
        memcpy(bytes + done, mark, MARK_SIZE);
    }
    memcpy(bytes + done, mark, size - done);
}

uint64_t count_read(const char *bytes, uint64_t size)
{
    uint64_t end = size;
    while (end > 0 && bytes[end - 1] == mark[(end - 1) % MARK_SIZE]) {
        end--;
    }
    /* The last bytes that were read may equal the mark by chance. */
    return end > 0 ? smaller(end + MARK_SIZE - 1, size) : 0;
}

/* How many bytes the file has from the start of an element of the view on. */
static uint64_t left_from(MPI_File file, MPI_Offset size, uint64_t element)
{
    MPI_Offset place = size;
    pmpi.File_get_byte_offset(file, (MPI_Offset)element, &place);
    return place < size ? (uint64_t)(size - place) : 0;
}

/* How many of `bytes` the view has from an offset on. Its elements lie in rising order. */
static uint64_t bytes_in_view(const struct file_call *transfer, MPI_Offset size, uint64_t offset,
                              uint64_t bytes)
{
    MPI_File file = transfer->call.file;
    uint64_t each = transfer->view.element_size;
    uint64_t present = 0;
    uint64_t most = (bytes + each - 1) / each;
    uint64_t of_last = 0;
    for (uint64_t tried = most; present < most; tried = (present + most + 1) / 2) {
        uint64_t left = left_from(file, size, offset + tried - 1);
        if (left > 0) {
            present = tried;
            of_last = smaller(left, each);
        } else {
            most = tried - 1;
        }
    }
    return present > 0 ? smaller((present - 1) * each + of_last, bytes) : 0;
}

struct read_bounds read_bounds_of(const struct file_call *transfer, uint64_t bytes)
{
    MPI_File file = transfer->call.file;
    int mode = 0;
    if (file == MPI_FILE_NULL || transfer->offset < 0 ||
        pmpi.File_get_amode(file, &mode) != MPI_SUCCESS || (mode & MPI_MODE_WRONLY) != 0) {
        return (struct read_bounds){0, 0}; /* for the MPI to refuse */
    }
    /* The MPIs convert a whole buffer, however much they have read. */
    MPI_Offset size;
    if (transfer->view.element_size == 0 || (mode & MPI_MODE_SEQUENTIAL) != 0 ||
        pmpi.File_get_size(file, &size) != MPI_SUCCESS) {
        return (struct read_bounds){0, bytes};
    }
    /* In an ordered read the shared pointer may have passed this rank's share already. */
    MPI_Offset offset = transfer->offset;
    if (transfer->shares_pointer && transfer->alone) {
        pmpi.File_get_position_shared(file, &offset);
    } else if (!transfer->shares_pointer && !transfer->has_offset) {
        pmpi.File_get_position(file, &offset);
    }
    uint64_t most = bytes_in_view(transfer, size, (uint64_t)offset, bytes);
    bool may_start_later = transfer->shares_pointer || pointer_may_move(transfer);
    return (struct read_bounds){may_start_later ? 0 : most, most};
}

static bool upload_from(struct staging *staging, uint64_t first)
{
    uint64_t size = staging->parts.items[0].bytes;
    staging_collect(staging, (struct byte_range){first, size});
    uint64_t end = first + count_read(staging->bounce->bytes + first, size - first);
    struct batch batch = {0};
    staging_upload(staging, (struct byte_range){first, end}, &batch);
    return batch_wait(&batch);
}

static bool has_marks(const struct operation *operation)
{
    return operation->receive.staging != NULL &&
           operation->most_written < operation->receive.staging->parts.items[0].bytes;
}

bool upload_past_bounds(const struct operation *operation)
{
    return !has_marks(operation) ||
           upload_from(operation->receive.staging, operation->most_written);
}

int transfer_prepare(struct plan *plan, struct file_call *transfer)
{
    int error = plan_prepare(plan, &transfer->call);
    struct staging *staging = plan->operation.receive.staging;
    if (error != MPI_SUCCESS || staging == NULL || plan->operation.trusts_status) {
        return error;
    }
    struct part *all = &staging->parts.items[0];
    struct read_bounds bounds = read_bounds_of(transfer, all->bytes);
    plan->operation.most_written = bounds.most;
    if (bounds.least == all->bytes) {
        return MPI_SUCCESS;
    }
    /* What may or may not be read comes down first, and goes back up. */
    all->read = true;
    struct batch batch = {0};
    staging_download(staging, (struct byte_range){bounds.least, bounds.most}, &batch);
    mark_unread(staging->bounce->bytes + bounds.most, all->bytes - bounds.most);
    if (!batch_wait(&batch)) {
        return call_fail(&transfer->call, MPI_ERR_OTHER);
    }
    staging_lay_out(staging);
    return MPI_SUCCESS;
}

/* `state` is a copy of the operation as it began. */
static void on_request_end(void *state, bool happened)
{
    if (happened && !upload_past_bounds(state)) {
        operation_fail(state, MPI_ERR_OTHER);
    }
    free(state);
}

int transfer_invoke(struct plan *plan, struct file_call *transfer)
{
    struct call *call = &transfer->call;
    struct operation *operation = &plan->operation;
    if (call->mode != CALL_BLOCKING && has_marks(operation)) {
        struct operation *copy = malloc(sizeof *copy);
        if (copy == NULL) {
            return call_fail(call, error_out_of_memory());
        }
        *copy = *operation;
        operation->state = copy;
        operation->on_end = on_request_end;
    }
    int error = plan_invoke(plan, call);
    bool is_sound =
        error != MPI_SUCCESS || call->mode != CALL_BLOCKING || upload_past_bounds(operation);
    return is_sound ? error : call_fail(call, MPI_ERR_OTHER);
}
