/* What holds for the whole process. */
#ifndef INTERCEPT_STAGE_LAYER_H
#define INTERCEPT_STAGE_LAYER_H

#include "common/families.h"
#include "intercept/mpi/library.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct layer {
    bool running; /* between the job's start and its end */
    bool staging; /* of any family */
    bool stages_partly;
    struct staged_families staged;
    bool has_neighbours;    /* ranks on this node to which there are short cuts */
    bool has_near_messages; /* and messages may take them, since all are staged */
    bool threaded;          /* MPI calls may overlap */
    bool has_world;         /* false in a program that uses only sessions */
    MPI_Comm comm;          /* the job's ranks; the layer's own, and it returns its errors */
    int rank;
    int size;
    int highest_tag;
    atomic_bool has_cancelled; /* the program has called MPI_Cancel */
};

extern struct layer layer;

/* On `layer.comm`. Nothing is ever sent with the highest. */
enum own_tag {
    TAG_OF_TRACE,
    TAG_OF_TRIAL,
    TAG_OF_EARLY_MESSAGE
};

/* For state that only MPI calls touch. */
static inline void layer_lock(pthread_mutex_t *mutex)
{
    if (layer.threaded) {
        pthread_mutex_lock(mutex);
    }
}

static inline void layer_unlock(pthread_mutex_t *mutex)
{
    if (layer.threaded) {
        pthread_mutex_unlock(mutex);
    }
}

#endif
