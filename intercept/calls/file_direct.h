/* A large file transfer whose whole blocks go by cuFile. The MPI moves what lies before and after
 * them, and always the last element: so it leaves the file pointer and judges the end of the file
 * itself, and knows in MPI_File_sync that the file has been written. */
#ifndef INTERCEPT_CALLS_FILE_DIRECT_H
#define INTERCEPT_CALLS_FILE_DIRECT_H

#include "intercept/calls/file.h"
#include "intercept/cuda/storage.h"

struct direct_route {
    struct storage *twin;
    char *address; /* of the first byte */
    uint64_t bytes;
    MPI_Offset offset; /* in the view */
    uint64_t in_file;
    struct storage_move blocks;
};

/* Takes what transfer_in_pieces does. False if that must do it all. */
bool find_direct_route(struct direct_route *route, struct plan *plan,
                       const struct file_call *transfer);

int transfer_directly(const struct direct_route *route, struct plan *plan,
                      struct file_call *transfer);

#endif
