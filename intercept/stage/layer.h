/* What holds for the whole process. */
#ifndef INTERCEPT_STAGE_LAYER_H
#define INTERCEPT_STAGE_LAYER_H

#include "intercept/mpi/library.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct layer {
    bool running; /* between the job's start and its end */
    bool staging;
    bool has_neighbours; /* ranks on this node to which there are short cuts */
    bool threaded;       /* MPI calls may overlap */
    bool has_world;      /* false in a program that uses only sessions */
    MPI_Comm comm;       /* the job's ranks; the layer's own, and it returns its errors */
    int rank;
    int size;
    int highest_tag;
    atomic_bool has_cancelled; /* the program has called MPI_Cancel */
};

extern struct layer layer;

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
