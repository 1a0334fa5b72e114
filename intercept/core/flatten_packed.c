/* The packed form of a type. It keeps the signature, so that matching, MPI_Get_elements and
 * external32 see what the program sent. Each function returns a type to be given to
 * contents_drop_type, or MPI_DATATYPE_NULL on failure. */
#include "common/array.h"
#include "common/log.h"
#include "intercept/core/datatype_contents.h"
#include "intercept/core/flatten.h"

#include <limits.h>
#include <stdlib.h>

static MPI_Datatype packed_of(MPI_Datatype type);

/* Members one after another, with no padding. Drops their types. */
static MPI_Datatype abut(int count, const int *lengths, const MPI_Datatype *types)
{
    MPI_Aint *displacements = calloc((size_t)count + 1, sizeof *displacements);
    bool made = displacements;
    for (int i = 0; made && i < count; i++) {
        MPI_Count size = 0;
        made = types[i] != MPI_DATATYPE_NULL && pmpi.Type_size_x(types[i], &size) == MPI_SUCCESS;
        displacements[i + 1] = displacements[i] + lengths[i] * size;
    }
    MPI_Datatype padded;
    MPI_Datatype tight = MPI_DATATYPE_NULL;
    if (made &&
        pmpi.Type_create_struct(count, lengths, displacements, types, &padded) == MPI_SUCCESS) {
        made = pmpi.Type_create_resized(padded, 0, displacements[count], &tight) == MPI_SUCCESS;
        pmpi.Type_free(&padded);
    }
    for (int i = 0; i < count; i++) {
        contents_drop_type(types[i]);
    }
    free(displacements);
    return made ? tight : MPI_DATATYPE_NULL;
}

static MPI_Datatype in_a_row(int64_t count, MPI_Datatype packed)
{
    const int64_t chunk = INT_MAX / 2 + 1;
    if (count > INT_MAX) {
        return abut(2, (int[]){(int)(count / chunk), 1},
                    (MPI_Datatype[]){in_a_row(chunk, packed), in_a_row(count % chunk, packed)});
    }
    MPI_Datatype row;
    return pmpi.Type_contiguous((int)count, packed, &row) == MPI_SUCCESS ? row : MPI_DATATYPE_NULL;
}

/* The packed form of `bytes` bytes' worth of elements. */
static MPI_Datatype packed_of_many(MPI_Datatype type, int64_t bytes)
{
    MPI_Count size;
    MPI_Datatype packed = packed_of(type);
    if (packed == MPI_DATATYPE_NULL) {
        return packed;
    }
    pmpi.Type_size_x(packed, &size);
    MPI_Datatype row = in_a_row(size ? bytes / size : 0, packed);
    contents_drop_type(packed);
    return row;
}

static MPI_Datatype packed_of_predefined(MPI_Datatype type)
{
    const MPI_Datatype padded_pairs[][2] = {{MPI_SHORT_INT, MPI_SHORT},
                                            {MPI_LONG_INT, MPI_LONG},
                                            {MPI_DOUBLE_INT, MPI_DOUBLE},
                                            {MPI_LONG_DOUBLE_INT, MPI_LONG_DOUBLE}};
    for (size_t i = 0; i < COUNT_OF(padded_pairs); i++) {
        if (type == padded_pairs[i][0]) {
            return abut(2, (int[]){1, 1}, (MPI_Datatype[]){padded_pairs[i][1], MPI_INT});
        }
    }
    return type;
}

static MPI_Datatype packed_of_struct(const struct type_contents *contents)
{
    int *lengths = calloc((size_t)contents->type_count, sizeof *lengths);
    MPI_Datatype *packed_types = calloc((size_t)contents->type_count, sizeof *packed_types);
    MPI_Datatype packed = MPI_DATATYPE_NULL;
    if (lengths && packed_types && contents->type_count <= INT_MAX) {
        int count = 0;
        for (int64_t i = 0; i < contents->type_count; i++) {
            int64_t length = contents->numbers[1 + i];
            MPI_Count size = 0;
            pmpi.Type_size_x(contents->types[i], &size);
            if (length && size) {
                lengths[count] = length > INT_MAX ? 1 : (int)length;
                packed_types[count++] = length > INT_MAX
                                            ? packed_of_many(contents->types[i], length * size)
                                            : packed_of(contents->types[i]);
            }
        }
        packed = abut(count, lengths, packed_types);
    }
    free(lengths);
    free(packed_types);
    return packed;
}

static MPI_Datatype packed_of(MPI_Datatype type)
{
    struct type_facts facts;
    struct type_contents contents;
    if (!contents_measure(type, &facts) || !contents_read(type, &contents)) {
        return MPI_DATATYPE_NULL;
    }
    MPI_Datatype packed = contents.combiner == MPI_COMBINER_NAMED ? packed_of_predefined(type)
                          : contents.combiner == MPI_COMBINER_STRUCT
                              ? packed_of_struct(&contents)
                              : packed_of_many(contents.types[0], facts.size);
    contents_free(&contents);
    return packed;
}

bool flatten_packed_type(MPI_Datatype type, struct datatype *into)
{
    into->packed = MPI_DATATYPE_NULL;
    if (!into->layout) {
        return true;
    }
    MPI_Datatype packed =
        packed_of_many(into->element == MPI_DATATYPE_NULL ? type : into->element, into->facts.size);
    if (packed == MPI_DATATYPE_NULL || pmpi.Type_commit(&packed) != MPI_SUCCESS) {
        log_error("cannot make the packed form of a datatype");
        contents_drop_type(packed);
        return false;
    }
    into->packed = packed;
    return true;
}
