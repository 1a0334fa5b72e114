/* What carries the accesses to a window's GPU memory: a rank's own blocks, and its ways to the
 * other ranks'. */
#ifndef INTERCEPT_ONESIDED_FERRY_H
#define INTERCEPT_ONESIDED_FERRY_H

#include "intercept/onesided/mapping_count.h"
#include "intercept/onesided/segment.h"

/* Memory that a rank puts into a window. */
struct exposure {
    void *base;
    MPI_Aint size;
    MPI_Aint unit;
    struct memory memory;
    bool is_dynamic;
    /* Of a shared window: every rank's part, which the ferry then neither maps nor unmaps. */
    const struct gpu_mapping *parts;
};

struct peer {
    /* In a dynamic window, `base` is a byte that the MPI can fetch once there is GPU memory. */
    uint64_t base;
    int64_t size;
    int64_t unit;
    struct near_block *near; /* null: only its far block is in reach */
    MPI_Aint far;            /* the displacement of that */
    struct gpu_mapping mapping;

    /* Whether it is ready for this rank's accesses; see entry.h. */
    _Atomic uint64_t fences_seen;
    _Atomic uint64_t posts_seen;
    uint64_t starts;
    atomic_int lock_progress;
    atomic_bool is_flushed; /* since it was locked */
};

struct ferry {
    uint64_t key; /* the same on all ranks */
    int rank;
    int size;
    struct exposure own;
    int narrow_unit;
    struct segment *segment;
    int index;               /* in the segment */
    struct service *service; /* the segment's */
    pthread_mutex_t mutex;   /* guards what follows, and attaching */
    struct gpu_batch batch;  /* copies to and from mapped memory */
    int copies_queued;
    struct peer peers[];
};

/* Collective. An error class is the same on all ranks, and yet to be raised. */
int ferry_create(const struct comm *comm, const struct exposure *own, struct ferry **created);

/* Where a rank's memory lies in this process, or null if it is not mapped. */
void *ferry_address_of(const struct ferry *ferry, int rank);

/* All that follows, down to attaching, allows a null ferry. */

/* Ends this rank's use of the others' memory. `count` may be null. */
void ferry_unmap(struct ferry *ferry, struct mapping_count *count);

/* Collective, once no rank makes accesses any more. Closing leaves the memory and the mappings to
 * the end of the process. */
void ferry_close(struct ferry *ferry);
void ferry_destroy(struct ferry *ferry);

/* Waits for the copies to and from mapped memory. False if one failed. */
bool ferry_await(struct ferry *ferry);

/* Host memory is attached to the MPI's window first. Returns an error class that is yet to be
 * raised. */
int ferry_attach(struct ferry *ferry, MPI_Win window, const struct exposure *attached);

/* True if it was GPU memory, of which the MPI knows nothing. */
bool ferry_detach(struct ferry *ferry, const void *base);

/* Of a dynamic window: whether the rank has ever attached any. Costs no message. */
bool ferry_has_gpu_memory(const struct ferry *ferry, int rank);

/* The window's memory or, from index 0 on, that of each context with any attached. False past the
 * last. */
bool ferry_own_memory(struct ferry *ferry, size_t index, struct memory *memory);

#endif
