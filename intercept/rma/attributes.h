/* The predefined attributes of an emulated window. */
#ifndef INTERCEPT_RMA_ATTRIBUTES_H
#define INTERCEPT_RMA_ATTRIBUTES_H

#include "intercept/mpi/library.h"

#include <stdbool.h>

struct window_attribute {
    void *for_c;
    MPI_Aint for_fortran;
};

/* False if the MPI's own answer holds. */
bool window_attribute(MPI_Win handle, int key, struct window_attribute *attribute);

#endif
