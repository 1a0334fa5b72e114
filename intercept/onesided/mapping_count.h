/* How many mappings of a shared window's memory its ranks still have. They are closed only when
 * their GPU is idle, which may be long after MPI_Win_free, and the memory must outlast them. */
#ifndef INTERCEPT_ONESIDED_MAPPING_COUNT_H
#define INTERCEPT_ONESIDED_MAPPING_COUNT_H

#include "intercept/cuda/mapping.h"
#include "intercept/stage/comm.h"

struct mapping_count;

/* Collective, within a node. Null if memory is short, which the functions below allow. */
struct mapping_count *mapping_count_new(const struct comm *comm);

void mapping_count_add(struct mapping_count *count);
void mapping_count_unmap(struct mapping_count *count, struct gpu_mapping *counted);

/* Frees the allocation once no rank has a mapping, and then the count. */
void mapping_count_free(struct mapping_count *count, struct gpu_mapping *allocated);

#endif
