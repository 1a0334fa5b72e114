/* Correct programs of unusual kinds, whose traces `mpiferry check` must accept. */
#ifndef TESTS_PROGRAMS_UNUSUAL_UNUSUAL_H
#define TESTS_PROGRAMS_UNUSUAL_UNUSUAL_H

#include "tests/programs/support/cases.h"

#include <stddef.h>

#define WORLD MPI_COMM_WORLD

/* A copy of MPI_COMM_WORLD that returns its errors, and is left to MPI_Finalize. */
MPI_Comm own_world(void);

#endif
