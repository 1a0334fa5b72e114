/* Reading and writing files. */
#ifndef INTERCEPT_CALLS_FILE_H
#define INTERCEPT_CALLS_FILE_H

#include "intercept/mpi/call.h"

struct file_call {
    struct call call;
    struct operand data;
    bool reads;    /* from the file */
    bool alone;    /* not collective */
    bool unprobed; /* doctor does not try this form */
};

int on_transfer(struct file_call *transfer);
int on_split_begin(struct file_call *transfer);
int on_split_end(struct file_call *transfer);

#endif
