/* Reading the program's info objects, which may be null. */
#ifndef INTERCEPT_MPI_INFO_H
#define INTERCEPT_MPI_INFO_H

#include "intercept/mpi/library.h"

/* Whether it has the key. */
static inline bool info_look_up(MPI_Info info, const char *key, char value[MPI_MAX_INFO_VAL + 1])
{
    int is_set = 0;
    return info != MPI_INFO_NULL &&
           pmpi.Info_get(info, key, MPI_MAX_INFO_VAL, value, &is_set) == MPI_SUCCESS && is_set;
}

#endif
