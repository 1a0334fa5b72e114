/* Finding the bytes that a read has written, where its status does not say. The file's size gives
 * them. It may be out of date, and some MPIs write rubbish past the end of a file, so the rest of
 * the staging buffer is marked: what the MPI changes there goes up too. */
#ifndef INTERCEPT_IO_READ_BOUNDS_H
#define INTERCEPT_IO_READ_BOUNDS_H

#include "intercept/core/plan.h"
#include "intercept/io/file_call.h"

/* In packed bytes from the start of the buffer. They differ if the read's place is not known. */
struct read_bounds {
    uint64_t least;
    uint64_t most;
};

struct read_bounds read_bounds_of(const struct file_call *transfer, uint64_t bytes);

void mark_unread(char *bytes, uint64_t size);

/* How many of the marked bytes the MPI has written. */
uint64_t count_read(const char *bytes, uint64_t size);

/* plan_prepare and plan_invoke, for any transfer that is staged whole. */
int transfer_prepare(struct plan *plan, struct file_call *transfer);
int transfer_invoke(struct plan *plan, struct file_call *transfer);

static inline int transfer_whole(struct plan *plan, struct file_call *transfer)
{
    int error = transfer_prepare(plan, transfer);
    return error == MPI_SUCCESS ? transfer_invoke(plan, transfer) : error;
}

/* After operation_end, for one that was prepared so and has succeeded. False if a copy failed. */
bool upload_past_bounds(const struct operation *operation);

#endif
