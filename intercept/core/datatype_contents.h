/* How a datatype was made: the constructor and its arguments, whichever form of it was used. */
#ifndef INTERCEPT_CORE_DATATYPE_CONTENTS_H
#define INTERCEPT_CORE_DATATYPE_CONTENTS_H

#include "intercept/core/datatype.h"

struct type_contents {
    int combiner;     /* MPI_COMBINER_NAMED for all that is predefined; the rest is then empty */
    bool large;       /* made by a large-count constructor */
    int64_t *numbers; /* the integers, then the addresses, then the large counts */
    MPI_Datatype *types;
    int64_t type_count;
};

/* The type must be valid, here and below, but need not be committed. */
bool contents_is_predefined(MPI_Datatype type);
bool contents_measure(MPI_Datatype type, struct type_facts *facts);

/* False after logging the cause. */
bool contents_read(MPI_Datatype type, struct type_contents *contents);
void contents_free(struct type_contents *contents);

/* Frees the type unless it is predefined or null. */
void contents_drop_type(MPI_Datatype type);

#endif
