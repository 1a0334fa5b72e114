/* How the ranks that have a file open agree on the calls that a collective transfer takes. They
 * send messages on the job's communicator, with a tag for each file, since MPICH has few
 * communicators. */
#ifndef INTERCEPT_IO_FILE_RANKS_H
#define INTERCEPT_IO_FILE_RANKS_H

#include "intercept/core/comm.h"

#include <limits.h>

struct file_ranks;

/* Collective, before the MPI's call, which may return on one rank while it holds the others. Null,
 * on all ranks alike, if they have no way to agree, as when some are of another job. */
struct file_ranks *file_ranks_new(struct comm *comm);

/* Collective, after it. Takes over `ranks`. The file is null if it was not opened. */
void file_ranks_join(struct file_ranks *ranks, MPI_File file);
void file_ranks_leave(MPI_File file);

/* Null as above. */
const struct file_ranks *file_ranks_find(MPI_File file);

bool file_ranks_are_one(const struct file_ranks *ranks);

/* A rank that votes this knows the result, so it does not wait for ranks that the MPI may hold. */
#define FILE_VETO LONG_MAX

/* Collective. Null stands for this rank alone. */
long file_ranks_largest(const struct file_ranks *ranks, long own);

#endif
