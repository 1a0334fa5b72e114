#include "tests/support/flatten/wild_type.h"

#include "tests/programs/support/random_type.h"

enum {
    BLOCKS = 5,
    DIMENSIONS = 3
};

/* The same numbers in each width that the constructors take. */
struct numbers {
    int small[BLOCKS];
    MPI_Aint addresses[BLOCKS];
    MPI_Count large[BLOCKS];
};

static void set(struct numbers *numbers, int index, int value)
{
    numbers->large[index] = numbers->addresses[index] = numbers->small[index] = value;
}

static struct numbers draw_numbers(struct random *random, int lowest, int highest, int factor)
{
    struct numbers numbers;
    for (int i = 0; i < BLOCKS; i++) {
        set(&numbers, i, factor * random_between(random, lowest, highest));
    }
    return numbers;
}

/* Calls either form of a constructor. `arguments` makes the list, given the members to use. */
#if MPI_VERSION >= 4
#define EITHER(random, constructor, arguments)                                                     \
    (random_one_in(random, 2) ? constructor##_c arguments(large, large)                            \
                              : constructor arguments(small, addresses))
#else
#define EITHER(random, constructor, arguments) constructor arguments(small, addresses)
#endif

static void draw_darray(struct random *random, MPI_Datatype old, int order, MPI_Datatype *type)
{
    struct numbers sizes = draw_numbers(random, 1, 7, 1);
    int dimensions = random_between(random, 1, DIMENSIONS);
    int ways[DIMENSIONS], widths[DIMENSIONS], grid[DIMENSIONS], ranks = 1;
    for (int i = 0; i < dimensions; i++) {
        const int choices[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
        ways[i] = choices[random_between(random, 0, 2)];
        grid[i] = ways[i] == MPI_DISTRIBUTE_NONE ? 1 : random_between(random, 1, 3);
        int least = ways[i] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes.small[i] - 1) / grid[i] + 1;
        widths[i] = random_one_in(random, 2) ? MPI_DISTRIBUTE_DFLT_DARG
                                             : least + random_between(random, 0, 2);
        ranks *= grid[i];
    }
    int rank = random_between(random, 0, ranks - 1);
#define DARRAY(ints, aints)                                                                        \
    (ranks, rank, dimensions, sizes.ints, ways, widths, grid, order, old, type)
    EITHER(random, MPI_Type_create_darray, DARRAY);
}

static void draw_subarray(struct random *random, MPI_Datatype old, int order, MPI_Datatype *type)
{
    struct numbers sizes = draw_numbers(random, 4, 5, 1);
    struct numbers lengths = draw_numbers(random, 1, 3, 1);
    struct numbers starts = draw_numbers(random, 0, 1, 1);
    int dimensions = random_between(random, 1, DIMENSIONS);
#define SUBARRAY(ints, aints) (dimensions, sizes.ints, lengths.ints, starts.ints, order, old, type)
    EITHER(random, MPI_Type_create_subarray, SUBARRAY);
}

static void draw_struct(struct random *random, MPI_Datatype old, int count, MPI_Datatype *type)
{
    struct numbers lengths = draw_numbers(random, 0, 3, 1);
    struct numbers displacements = draw_numbers(random, -40, 40, 1);
    MPI_Datatype members[BLOCKS] = {old, MPI_LONG_DOUBLE_INT, old, MPI_2INT};
#ifndef OPEN_MPI
    if (size_of(old) == 0) { /* MPICH 4.0 divides by zero when it packs an empty member */
        members[0] = members[2] = MPI_CHAR;
    }
#endif
    MPI_Type_create_f90_real(6, 30, &members[4]);
#define STRUCT(ints, aints) (count, lengths.ints, displacements.aints, members, type)
    EITHER(random, MPI_Type_create_struct, STRUCT);
}

static MPI_Datatype draw_around(struct random *random, MPI_Datatype old)
{
    MPI_Datatype type;
    int count = random_between(random, random_one_in(random, 8) ? 0 : 1, BLOCKS);
    int order = random_one_in(random, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    struct numbers lengths = draw_numbers(random, random_one_in(random, 3) ? 0 : 1, 3, 1);
    /* Even, since Open MPI takes a stride of -1 bytes to mean the extent. */
    struct numbers displacements = draw_numbers(random, -4, 6, 2);
    int length = lengths.small[0];
    int extent = displacements.small[1];
#ifndef OPEN_MPI
    extent = extent > 0 ? extent : 1 - extent; /* MPICH 4.0 packs others wrongly, or crashes */
#endif
#define ROW(ints, aints) (count, old, &type)
#define STRIDED(ints, aints) (count, length, displacements.small[0], old, &type)
#define INDEXED(ints, aints) (count, lengths.ints, displacements.ints, old, &type)
#define HINDEXED(ints, aints) (count, lengths.ints, displacements.aints, old, &type)
#define BLOCK(ints, aints) (count, length, displacements.ints, old, &type)
#define HBLOCK(ints, aints) (count, length, displacements.aints, old, &type)
#define RESIZED(ints, aints) (old, displacements.small[0], extent, &type)
    /* Open MPI makes no darray of an empty type. */
    switch (random_between(random, 0, size_of(old) ? 11 : 9)) {
    case 0:
        EITHER(random, MPI_Type_contiguous, ROW);
        break;
    case 1:
        EITHER(random, MPI_Type_vector, STRIDED);
        break;
    case 2:
        EITHER(random, MPI_Type_create_hvector, STRIDED);
        break;
    case 3:
        EITHER(random, MPI_Type_indexed, INDEXED);
        break;
    case 4:
        EITHER(random, MPI_Type_create_hindexed, HINDEXED);
        break;
    case 5:
        EITHER(random, MPI_Type_create_indexed_block, BLOCK);
        break;
    case 6:
        EITHER(random, MPI_Type_create_hindexed_block, HBLOCK);
        break;
    case 7:
        EITHER(random, MPI_Type_create_resized, RESIZED);
        break;
    case 8:
        draw_struct(random, old, count, &type);
        break;
    case 9:
        draw_subarray(random, old, order, &type);
        break;
    case 10:
        draw_darray(random, old, order, &type);
        break;
    default:
        MPI_Type_dup(old, &type);
    }
    return type;
}

MPI_Datatype wild_type(struct random *random, int depth)
{
    MPI_Datatype type = random_type(random, MPI_DATATYPE_NULL, random_between(random, 0, 1));
    while (depth-- > 0) {
        MPI_Datatype old = type;
        type = draw_around(random, old);
        MPI_Type_free(&old);
    }
    MPI_Type_commit(&type);
    return type;
}
