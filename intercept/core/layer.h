/* What holds for the whole process. */
#ifndef INTERCEPT_CORE_LAYER_H
#define INTERCEPT_CORE_LAYER_H

#include "common/families.h"
#include "common/hot.h"
#include "intercept/mpi/library.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct layer {
    bool running; /* between the job's start and its end */
    bool staging; /* of any family */
    bool stages_partly;
    struct staged_families staged;
    bool has_local_peers;      /* ranks on this node to which there are short cuts */
    bool has_local_messages;   /* messages to them and to this rank may take them: all are staged */
    bool has_remote_messages;  /* those to other ranks may be pipelined */
    const char *no_short_cuts; /* why it has no local peers */
    bool has_lost_short_cuts;  /* though they were wanted */
    bool threaded;             /* MPI calls may overlap */
    bool has_world;            /* false in a program that uses only sessions */
    MPI_Comm comm;             /* the job's ranks; the layer's own, and it returns its errors */
    int rank;
    int size;
    int highest_tag;
    /* The ranks on this node, if there are short cuts. Their order gives each its local rank. */
    const int32_t *local_job_ranks;
    int local_count;
    int local_rank;
    _Atomic uint64_t
        attached_bytes; /* of the last buffer for buffered sends, while it is attached */
    /* Messages with GPU buffers so far, while an older receive keeps the short cuts closed. */
    atomic_uint calls_behind_plain_receive;
    atomic_bool has_cancelled; /* the program has called MPI_Cancel */
};

HOT_EXTERN struct layer layer;

/* On `layer.comm`. Nothing is ever sent with the highest. */
enum own_tag {
    TAG_OF_TRACE,
    TAG_OF_TRIAL,
    TAG_OF_EARLY_MESSAGE,
    TAG_OF_PACKETS,
    FIRST_TAG_OF_CREDITS = 1000,
    FIRST_TAG_OF_RAILS = 2000,
    FIRST_TAG_OF_FILES = 1 << 14 /* and those up to the highest */
};

/* For state that only MPI calls touch. */
static inline void layer_lock(pthread_mutex_t *mutex)
{
    if (layer.threaded) {
        pthread_mutex_lock(mutex);
    }
}

HOT_INLINE void layer_add(atomic_int *count, int change)
{
    if (RARELY(layer.threaded)) {
        *count += change;
    } else {
        atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + change,
                              memory_order_relaxed);
    }
}

static inline void layer_unlock(pthread_mutex_t *mutex)
{
    if (layer.threaded) {
        pthread_mutex_unlock(mutex);
    }
}

#endif
