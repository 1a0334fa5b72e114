/* The names of MPI's functions, as any tool or language binding spells them. */
#ifndef ANALYSIS_MPI_NAME_H
#define ANALYSIS_MPI_NAME_H

#include <stdbool.h>
#include <stddef.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* What follows MPI_ or MPIX_; null if the name starts otherwise. */
const char *mpi_name_stem(const char *name);

/* Whether it is one of these functions, given as WORDS("init", "init_thread"). */
bool mpi_name_is(const char *name, const char *const *stems);

#endif
