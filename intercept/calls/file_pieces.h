/* A large file transfer as several calls of the MPI, so that the GPU's copies overlap them and the
 * pinned memory does not grow with the buffer. */
#ifndef INTERCEPT_CALLS_FILE_PIECES_H
#define INTERCEPT_CALLS_FILE_PIECES_H

#include "intercept/calls/file.h"

/* Takes the place of transfer_whole for a blocking call that does not use the shared pointer, with
 * whatever arguments: every rank of a collective one must come here. */
int transfer_in_pieces(struct plan *plan, struct file_call *transfer);

#endif
