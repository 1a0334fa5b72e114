/* The layer's own way, for cuFile, to a file that the MPI has open. */
#ifndef INTERCEPT_IO_CUFILE_HANDLES_H
#define INTERCEPT_IO_CUFILE_HANDLES_H

#include "intercept/cuda/storage.h"
#include "intercept/mpi/library.h"

/* Just after MPI_File_open, while the name still means that file. Not every file gets a handle. */
void cufile_handle_open(MPI_File file, const char *name, int access_mode);
void cufile_handle_close(MPI_File file);

/* Null if there is none. */
struct storage *cufile_handle_of(MPI_File file);

#endif
