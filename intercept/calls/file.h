/* Reading and writing files. */
#ifndef INTERCEPT_CALLS_FILE_H
#define INTERCEPT_CALLS_FILE_H

#include "intercept/stage/layer.h"
#include "intercept/stage/plan.h"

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

int on_file_open(struct file_call *opening);
int on_file_close(struct file_call *closing);
int on_transfer(struct file_call *transfer);
int on_split_begin(struct file_call *transfer);
int on_split_end(struct file_call *transfer);

#endif
