/* The protocols of file transfers. */
#ifndef INTERCEPT_IO_PROTOCOLS_H
#define INTERCEPT_IO_PROTOCOLS_H

#include "intercept/io/file_call.h"

struct transfer_query {
    struct query query;
    struct plan *plan;
    struct file_call *transfer;
};

extern const struct protocol cufile_transfer;
extern const struct protocol pipelined_transfer;

/* As plan_run, with whatever arguments: every rank of a collective call must come here. */
int transfer_run(struct plan *plan, struct file_call *transfer);

#endif
