/* The device memory of a window that the layer allocates. In a shared one every rank maps all of it
 * by CUDA IPC. Parts that follow each other are one allocation, of the first rank that has any. */
#ifndef INTERCEPT_RMA_WINDOW_MEMORY_H
#define INTERCEPT_RMA_WINDOW_MEMORY_H

#include "intercept/cuda/mapping.h"
#include "intercept/rma/hints.h"
#include "intercept/rma/mapping_count.h"

struct window_memory {
    bool is_shared;
    bool is_contiguous;
    int rank;
    int size;
    struct gpu_mapping allocated; /* by this rank */
    /* For each rank: where its part lies in this process, and its allocation if that is mapped.
     * Unless the window is shared, only this rank's own part is known. */
    struct gpu_mapping *parts;
    struct gpu_mapping *imports;
    struct mapping_count *mapping_count;
};

/* Collective, for hints that are agreed. An error class is the same on all ranks and yet to be
 * raised, and nothing is left allocated then. */
int window_memory_create(const struct hints *hints, const struct comm *comm,
                         struct window_memory **created);

/* Adds the hints that were followed to what MPI_Win_get_info returns. */
void window_memory_describe(const struct window_memory *window_memory, MPI_Info info);

/* All ranks end each of these steps before any takes the next. The first is for the short cuts,
 * which map what messages were sent from. None waits for the program's kernels. */
void window_memory_recall(const struct window_memory *window_memory);
void window_memory_unmap(struct window_memory *window_memory);
void window_memory_free(struct window_memory *window_memory); /* null is allowed */

/* Collective: unmaps and frees, for a window that was not made after all. */
void window_memory_undo(struct window_memory *window_memory, const struct comm *comm);

#endif
