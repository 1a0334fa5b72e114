/* Programs that leave things to the MPI: requests that they free or forget, callbacks and handlers.
 */
#ifndef TESTS_PROGRAMS_UNTIDY_UNTIDY_H
#define TESTS_PROGRAMS_UNTIDY_UNTIDY_H

#include "tests/programs/support/buffer.h"
#include "tests/programs/support/cases.h"
#include "tests/programs/support/options.h"
#include "tests/programs/support/swap.h"

/* If set, it runs after MPI_Finalize. */
extern void (*afterwards)(void);

#endif
