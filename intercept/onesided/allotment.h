/* The device memory of a window that the layer allocates. In a shared one every rank maps all of it
 * by CUDA IPC. Parts that follow each other are one allocation, of the first rank that has any. */
#ifndef INTERCEPT_ONESIDED_ALLOTMENT_H
#define INTERCEPT_ONESIDED_ALLOTMENT_H

#include "intercept/cuda/mapping.h"
#include "intercept/onesided/mapping_count.h"
#include "intercept/onesided/memory_wish.h"

struct allotment {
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

/* Collective, for a wish that is agreed. An error class is the same on all ranks and yet to be
 * raised, and nothing is left allocated then. */
int allotment_create(const struct memory_wish *wish, const struct comm *comm,
                     struct allotment **created);

/* Adds the hints that were followed to what MPI_Win_get_info returns. */
void allotment_describe(const struct allotment *allotment, MPI_Info info);

/* All ranks end each of these steps before any takes the next. The first is for the short cuts,
 * which map what messages were sent from. None waits for the program's kernels. */
void allotment_recall(const struct allotment *allotment);
void allotment_unmap(struct allotment *allotment);
void allotment_free(struct allotment *allotment); /* null is allowed */

/* Collective: unmaps and frees, for a window that was not made after all. */
void allotment_undo(struct allotment *allotment, const struct comm *comm);

#endif
