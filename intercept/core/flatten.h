/* Works out the members of `struct datatype` from an MPI type. */
#ifndef INTERCEPT_CORE_FLATTEN_H
#define INTERCEPT_CORE_FLATTEN_H

#include "intercept/core/datatype.h"

/* Fills in `layout` and `element`, given `facts`. False after logging the cause. */
bool flatten(MPI_Datatype type, struct datatype *into);

/* Fills in `packed`, given the rest. False after logging the cause. */
bool flatten_packed_type(MPI_Datatype type, struct datatype *into);

#endif
