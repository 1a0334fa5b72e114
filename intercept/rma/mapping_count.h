/* How many mappings of a window's memory its ranks have yet to close. That waits until
 * their GPU is idle, which may be long after MPI_Win_free, and the memory must outlast them. */
#ifndef INTERCEPT_RMA_MAPPING_COUNT_H
#define INTERCEPT_RMA_MAPPING_COUNT_H

#include "intercept/core/comm.h"
#include "intercept/cuda/mapping.h"

struct mapping_count;

/* Collective. Null, which the functions below allow, off rank 0's node or if memory is short. */
struct mapping_count *mapping_count_new(const struct comm *comm);

/* Every rank does this before any frees. */
void mapping_count_unmap(struct mapping_count *count, struct gpu_mapping *mapping);

/* Frees the allocation once no rank has a mapping, and then the count. */
void mapping_count_free(struct mapping_count *count, struct gpu_mapping *allocated);

#endif
