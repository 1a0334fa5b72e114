/* A call on a file, as the program made it. */
#ifndef INTERCEPT_IO_FILE_CALL_H
#define INTERCEPT_IO_FILE_CALL_H

#include "intercept/core/layer.h"
#include "intercept/core/plan.h"

/* Known only in a transfer of GPU memory. */
struct file_view {
    MPI_Offset displacement;
    uint64_t element_size; /* 0 unless the buffer's packed bytes are what the file holds */
    bool has_gaps;
};

struct file_call {
    struct call call;
    struct operand data;
    MPI_Offset offset; /* 0 if the call uses a file pointer */
    bool has_offset;
    bool reads; /* from the file */
    bool alone; /* not collective */
    bool shares_pointer;
    bool is_split;
    struct file_view view;
    MPI_File *handle; /* that is opened or closed */
    const char *name;
    int access_mode;
};

static inline struct use *use_of_transfer(struct plan *plan, const struct file_call *transfer)
{
    return transfer->reads ? &plan->receive : &plan->send;
}

static inline uint64_t bytes_of_transfer(const struct plan *plan, const struct file_call *transfer)
{
    return transfer->reads ? plan->receive.bytes_written : plan->send.bytes_read;
}

/* Whether another thread could move the file pointer between two parts of the call. */
static inline bool pointer_may_move(const struct file_call *transfer)
{
    return layer.threaded && transfer->alone && !transfer->has_offset;
}

#endif
