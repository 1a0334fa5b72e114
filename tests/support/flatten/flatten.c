/* The layer's view of datatypes, against the MPI's own packing. Linked with that code; no preload.
 */
#include "intercept/core/datatype.h"
#include "tests/programs/support/cases.h"
#include "tests/programs/support/random_type.h"
#include "tests/support/flatten/wild_type.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static struct datatype *hold(MPI_Datatype type)
{
    struct datatype *held;
    CHECK_EQUAL(datatype_hold(type, &held), MPI_SUCCESS);
    return held;
}

static char *pack_by_mpi(const void *buffer, int count, MPI_Datatype type, int bytes)
{
    char *packed = calloc((size_t)bytes + 1, 1);
    int position = 0;
    MPI_Pack(buffer, count, type, packed, bytes, &position, MPI_COMM_SELF);
    CHECK_EQUAL(position, bytes);
    return packed;
}

static void check_packed_type(const struct datatype *held, const char *packed, int count)
{
    CHECK_EQUAL(held->packed == MPI_DATATYPE_NULL, held->layout == NULL);
    if (held->layout) {
        int bytes = count * (int)held->facts.size;
        char *again = pack_by_mpi(packed, count, held->packed, bytes);
        CHECK(memcmp(again, packed, (size_t)bytes) == 0);
        free(again);
    }
}

static void check_packing(MPI_Datatype type, int count)
{
    struct datatype *held = hold(type);
    struct span span = type_span(type, held->facts.size ? count : 0);
    int bytes = count * (int)held->facts.size;
    char *memory = malloc((size_t)span.size + 1);
    random_bytes((uint64_t)bytes, memory, (size_t)span.size);
    char *expected = pack_by_mpi(memory - span.first, count, type, bytes);
    char *found = malloc((size_t)bytes + 1);
    struct slice slice = datatype_slice(held, memory - span.first, 0, (uint64_t)bytes);
    layout_pack(&slice, found);
    CHECK(memcmp(found, expected, (size_t)bytes) == 0);
    check_packed_type(held, expected, count);
    datatype_release(held);
    free(found);
    free(expected);
    free(memory);
}

static void check_draws(bool wild)
{
    long first = option_number("seed", 0);
    for (long seed = first; seed < first + option_number("draws", 3000); seed++) {
        check_note("seed %ld", seed);
        struct random random = {(uint64_t)seed};
        int depth = random_between(&random, 1, wild ? 2 : 4);
        MPI_Datatype type =
            wild ? wild_type(&random, depth) : random_type(&random, MPI_DATATYPE_NULL, depth);
        check_packing(type, random_between(&random, 1, 3));
        MPI_Type_free(&type);
    }
}

CASE(receivable_types)
{
    check_draws(false);
}

CASE(wild_types)
{
    check_draws(true);
}

CASE(predefined_types)
{
    MPI_Datatype types[] = {MPI_DATATYPE_NULL,    MPI_BYTE,       MPI_LONG_DOUBLE,
                            MPI_C_DOUBLE_COMPLEX, MPI_2INT,       MPI_FLOAT_INT,
                            MPI_SHORT_INT,        MPI_DOUBLE_INT, MPI_LONG_INT,
                            MPI_LONG_DOUBLE_INT};
    MPI_Type_create_f90_integer(9, &types[0]);
    for (int i = 0; i < COUNT_OF(types); i++) {
        check_note("type %d", i);
        check_packing(types[i], 3);
        struct datatype *held = hold(types[i]);
        CHECK(held->predefined && held->element == types[i]);
        CHECK_EQUAL(held->layout != NULL, i >= 6);
        datatype_release(held);
    }
}

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

CASE(absolute_addresses_and_signature)
{
    static double number = 1.5;
    static short small[3] = {1, 2, 3};
    MPI_Aint displacements[2];
    MPI_Get_address(small, &displacements[0]);
    MPI_Get_address(&number, &displacements[1]);
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){3, 1}, displacements, (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE},
                           &type);
    struct datatype *held = hold(committed(type));
    CHECK(held->element == MPI_DATATYPE_NULL && !held->predefined);
    char packed[14];
    struct slice slice = datatype_slice(held, MPI_BOTTOM, 0, sizeof packed);
    layout_pack(&slice, packed);
    CHECK(memcmp(packed, small, 6) == 0 && memcmp(packed + 6, (char *)&number, 8) == 0);
    MPI_Status status;
    int elements;
    MPI_Sendrecv(packed, 1, held->packed, 0, 0, (char[14]){0}, 1, held->packed, 0, 0, MPI_COMM_SELF,
                 &status);
    MPI_Get_elements(&status, held->packed, &elements);
    CHECK_EQUAL(elements, 4);
    datatype_release(held);
    MPI_Type_free(&type);
}

static void check_is_small(MPI_Datatype type, MPI_Datatype element, MPI_Count size)
{
    struct datatype *held = hold(committed(type));
    MPI_Type_free(&type); /* what is held outlives the type */
    size_t layout_size;
    layout_serialise(held->layout, &layout_size);
    CHECK(layout_size <= 150 && held->element == element);
    MPI_Count packed_size, lower, extent;
    MPI_Type_size_x(held->packed, &packed_size);
    MPI_Type_get_extent_x(held->packed, &lower, &extent);
    CHECK(held->facts.size == size && packed_size == size && lower == 0 && extent == size);
    datatype_release(held);
}

CASE(large_regular_types_stay_small)
{
    MPI_Datatype type;
    MPI_Type_vector(1000000000, 3, 4, MPI_SHORT, &type);
    check_is_small(type, MPI_SHORT, 6000000000);
    MPI_Type_create_subarray(3, (int[]){258, 258, 258}, (int[]){256, 256, 1}, (int[]){1, 1, 1},
                             MPI_ORDER_C, MPI_DOUBLE, &type);
    check_is_small(type, MPI_DOUBLE, 256L * 256 * 8);
}

/* The handler of MPI_COMM_WORLD is fatal here, so surviving shows that it was not called. */
CASE(bad_types_are_refused_quietly)
{
    struct type_facts facts;
    struct datatype *held;
    MPI_Datatype uncommitted;
    MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
    CHECK(!datatype_facts(MPI_DATATYPE_NULL, &facts) && !datatype_facts((MPI_Datatype)0, &facts));
    CHECK(!datatype_facts(uncommitted, &facts));
    CHECK_EQUAL(datatype_hold(uncommitted, &held), MPI_ERR_TYPE);
    CHECK(datatype_facts(committed(uncommitted), &facts));
    CHECK(facts.size == 8 && facts.extent == 12 && facts.true_upper == 12);
    MPI_Type_free(&uncommitted);
}

static void *hold_on_thread(void *type)
{
    return hold(*(MPI_Datatype *)type);
}

CASE(threads_share_one_cached_layout)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        MPI_Datatype type = random_type(&(struct random){seed}, MPI_INT, 3);
        pthread_t threads[4];
        for (int i = 0; i < COUNT_OF(threads); i++) {
            CHECK_EQUAL(pthread_create(&threads[i], NULL, hold_on_thread, &type), 0);
        }
        struct datatype *mine = hold(type);
        for (int i = 0; i < COUNT_OF(threads); i++) {
            void *theirs;
            pthread_join(threads[i], &theirs);
            CHECK(theirs == mine);
            datatype_release(theirs);
        }
        MPI_Type_free(&type);
        datatype_release(mine);
    }
}

int main(int argc, char **argv)
{
    library_find();
    cases_start(MPI_THREAD_MULTIPLE);
    MPI_Comm quiet;
    MPI_Comm_dup(MPI_COMM_SELF, &quiet);
    MPI_Comm_set_errhandler(quiet, MPI_ERRORS_RETURN);
    datatype_start(quiet);
    cases_run(argc, argv);
    datatype_finish();
    MPI_Comm_free(&quiet);
    return MPI_Finalize();
}
