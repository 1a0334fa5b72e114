#include "intercept/core/datatype_contents.h"

#include "common/log.h"

#include <stdlib.h>

#if MPI_VERSION >= 4
typedef MPI_Count envelope_count;
#else
typedef int envelope_count;
#endif

struct envelope {
    envelope_count integers;
    envelope_count addresses;
    envelope_count counts;
    envelope_count types;
    int combiner;
};

static bool read_envelope(MPI_Datatype type, struct envelope *found)
{
    *found = (struct envelope){0};
#if MPI_VERSION >= 4
    int result = pmpi.Type_get_envelope_c(type, &found->integers, &found->addresses, &found->counts,
                                          &found->types, &found->combiner);
#else
    int result = pmpi.Type_get_envelope(type, &found->integers, &found->addresses, &found->types,
                                        &found->combiner);
#endif
    if (found->combiner == MPI_COMBINER_F90_INTEGER || found->combiner == MPI_COMBINER_F90_REAL ||
        found->combiner == MPI_COMBINER_F90_COMPLEX) {
        found->combiner = MPI_COMBINER_NAMED;
    }
    return result == MPI_SUCCESS;
}

bool contents_is_predefined(MPI_Datatype type)
{
    struct envelope envelope;
    return read_envelope(type, &envelope) && envelope.combiner == MPI_COMBINER_NAMED;
}

bool contents_measure(MPI_Datatype type, struct type_facts *facts)
{
    MPI_Count size;
    MPI_Count lower;
    MPI_Count extent;
    MPI_Count true_lower;
    MPI_Count true_extent;
    if (pmpi.Type_size_x(type, &size) != MPI_SUCCESS || size < 0 ||
        pmpi.Type_get_extent_x(type, &lower, &extent) != MPI_SUCCESS ||
        pmpi.Type_get_true_extent_x(type, &true_lower, &true_extent) != MPI_SUCCESS) {
        return false;
    }
    /* The MPIs disagree on the true bounds of a type without data. */
    *facts = (struct type_facts){size, extent, size ? true_lower : 0,
                                 size ? true_lower + true_extent : 0};
    return true;
}

static bool read_contents(MPI_Datatype type, const struct envelope *sizes,
                          struct type_contents *contents)
{
    int *integers = calloc((size_t)sizes->integers + 1, sizeof *integers);
    MPI_Aint *addresses = calloc((size_t)sizes->addresses + 1, sizeof *addresses);
    MPI_Count *counts = calloc((size_t)sizes->counts + 1, sizeof *counts);
    bool read = integers && addresses && counts;
#if MPI_VERSION >= 4
    read = read && pmpi.Type_get_contents_c(type, sizes->integers, sizes->addresses, sizes->counts,
                                            sizes->types, integers, addresses, counts,
                                            contents->types) == MPI_SUCCESS;
#else
    read = read && pmpi.Type_get_contents(type, sizes->integers, sizes->addresses, sizes->types,
                                          integers, addresses, contents->types) == MPI_SUCCESS;
#endif
    int64_t *next = contents->numbers;
    for (envelope_count i = 0; read && i < sizes->integers; i++) {
        *next++ = integers[i];
    }
    for (envelope_count i = 0; read && i < sizes->addresses; i++) {
        *next++ = addresses[i];
    }
    for (envelope_count i = 0; read && i < sizes->counts; i++) {
        *next++ = counts[i];
    }
    free(integers);
    free(addresses);
    free(counts);
    return read;
}

bool contents_read(MPI_Datatype type, struct type_contents *contents)
{
    struct envelope sizes;
    bool read = read_envelope(type, &sizes);
    *contents = (struct type_contents){.combiner = sizes.combiner, .large = sizes.counts > 0};
    if (read && sizes.combiner != MPI_COMBINER_NAMED) {
        size_t numbers = (size_t)sizes.integers + (size_t)sizes.addresses + (size_t)sizes.counts;
        contents->numbers = calloc(numbers + 1, sizeof *contents->numbers);
        contents->types = calloc((size_t)sizes.types + 1, sizeof *contents->types);
        read = contents->numbers && contents->types && read_contents(type, &sizes, contents);
        contents->type_count = read ? sizes.types : 0;
    }
    if (!read) {
        log_error("cannot read how a datatype was made");
        contents_free(contents);
    }
    return read;
}

void contents_drop_type(MPI_Datatype type)
{
    if (type != MPI_DATATYPE_NULL && !contents_is_predefined(type)) {
        pmpi.Type_free(&type);
    }
}

void contents_free(struct type_contents *contents)
{
    for (int64_t i = 0; i < contents->type_count; i++) {
        contents_drop_type(contents->types[i]);
    }
    free(contents->types);
    free(contents->numbers);
    *contents = (struct type_contents){0};
}
