/* Source lines for code that Julia has compiled while the program runs. */
#ifndef TRACE_JULIA_H
#define TRACE_JULIA_H

#include <stdbool.h>
#include <stdint.h>

/* Defines the place of a call in the journal. TRACE_NO_ID if it is not Julia's code. */
uint32_t julia_place_of(const void *return_address);

/* Whether that code is MPI.jl's own, and was not inlined into the program's. */
bool julia_is_in_binding(const void *return_address);

#endif
