#ifndef TESTS_SUPPORT_FLATTEN_WILD_TYPE_H
#define TESTS_SUPPORT_FLATTEN_WILD_TYPE_H

#include "tests/programs/support/random.h"

#include <mpi.h>

/* A committed type that the caller frees. Unlike a random_type it may be empty, overlap itself, and
 * have a zero or negative extent. The large-count constructors take part where the MPI has them. */
MPI_Datatype wild_type(struct random *random, int depth);

#endif
