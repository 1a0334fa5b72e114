#include "intercept/core/flatten.h"

#include "common/log.h"
#include "intercept/core/datatype_contents.h"
#include "intercept/layout/builder.h"

struct flattening {
    struct layout_builder builder;
    MPI_Datatype element; /* the last predefined type that was met */
    bool mixed;
    bool failed;
};

/* One element of a type. */
struct flat {
    struct layout_node part;
    int64_t extent;
};

static struct flat flatten_type(struct flattening *work, MPI_Datatype type);

static struct layout_node in_a_row(struct flattening *work, struct flat old, int64_t count)
{
    return layout_repeat(&work->builder, old.part, (uint64_t)count, old.extent);
}

static struct layout_node predefined(struct flattening *work, MPI_Datatype type,
                                     const struct type_facts *facts)
{
    work->mixed = work->mixed || (work->element != MPI_DATATYPE_NULL && work->element != type);
    work->element = type;
    if (facts->true_upper == facts->size) {
        return layout_run((uint64_t)facts->size);
    }
    /* Only a pair such as MPI_SHORT_INT has a gap inside it. */
    struct layout_list pair = {0};
    layout_append(&work->builder, &pair, layout_run((uint64_t)facts->size - sizeof(int)));
    layout_append(&work->builder, &pair,
                  layout_shift(layout_run(sizeof(int)), facts->true_upper - (int64_t)sizeof(int)));
    return layout_join(&work->builder, &pair);
}

/* The four indexed constructors. The numbers are a count, one length or many, and the places. */
static struct layout_node indexed(struct flattening *work, const int64_t *numbers, struct flat old,
                                  bool one_length, int64_t unit)
{
    int64_t count = numbers[0];
    const int64_t *lengths = numbers + 1;
    const int64_t *displacements = lengths + (one_length ? 1 : count);
    struct layout_list blocks = {0};
    for (int64_t i = 0; i < count; i++) {
        struct layout_node block = in_a_row(work, old, lengths[one_length ? 0 : i]);
        layout_append(&work->builder, &blocks, layout_shift(block, displacements[i] * unit));
    }
    return layout_join(&work->builder, &blocks);
}

static struct layout_node structure(struct flattening *work, const struct type_contents *contents)
{
    const int64_t *lengths = contents->numbers + 1;
    const int64_t *displacements = lengths + contents->type_count;
    struct layout_list members = {0};
    MPI_Datatype last_type = MPI_DATATYPE_NULL;
    struct flat member = {0};
    for (int64_t i = 0; i < contents->type_count; i++) {
        if (lengths[i] && contents->types[i] != last_type) {
            last_type = contents->types[i];
            member = flatten_type(work, last_type);
        }
        layout_append(&work->builder, &members,
                      layout_shift(in_a_row(work, member, lengths[i]), displacements[i]));
    }
    return layout_join(&work->builder, &members);
}

static struct layout_node subarray(struct flattening *work, const struct type_contents *contents,
                                   struct flat slab)
{
    int64_t dimensions = contents->numbers[0];
    const int64_t *sizes = contents->numbers + (contents->large ? 2 : 1);
    const int64_t *lengths = sizes + dimensions;
    const int64_t *starts = lengths + dimensions;
    int64_t order = contents->large ? contents->numbers[1] : starts[dimensions];
    for (int64_t i = 0; i < dimensions; i++) {
        int64_t axis = order == MPI_ORDER_C ? dimensions - 1 - i : i;
        slab.part = layout_shift(in_a_row(work, slab, lengths[axis]), starts[axis] * slab.extent);
        slab.extent *= sizes[axis];
    }
    return slab.part;
}

/* What process `place` of `processes` gets when `size` slabs are dealt out `block` at a time. */
static struct layout_node dealt(struct flattening *work, struct flat slab, int64_t size,
                                int64_t block, int64_t processes, int64_t place)
{
    int64_t first = place * block;
    int64_t round = processes * block;
    int64_t whole = first + block <= size ? (size - first - block) / round + 1 : 0;
    int64_t last = first + whole * round;
    struct layout_list share = {0};
    struct layout_node blocks = layout_repeat(&work->builder, in_a_row(work, slab, block),
                                              (uint64_t)whole, round * slab.extent);
    layout_append(&work->builder, &share, layout_shift(blocks, first * slab.extent));
    if (last < size) {
        layout_append(&work->builder, &share,
                      layout_shift(in_a_row(work, slab, size - last), last * slab.extent));
    }
    return layout_join(&work->builder, &share);
}

static struct layout_node darray(struct flattening *work, const struct type_contents *contents,
                                 struct flat slab)
{
    int64_t rank = contents->numbers[1];
    int64_t dimensions = contents->numbers[2];
    const int64_t *ways = contents->numbers + 3 + (contents->large ? 0 : dimensions);
    const int64_t *blocks = ways + dimensions;
    const int64_t *grid = blocks + dimensions;
    const int64_t *order = grid + dimensions;
    const int64_t *sizes = contents->large ? order + 1 : contents->numbers + 3;
    for (int64_t i = 0; i < dimensions; i++) {
        int64_t axis = *order == MPI_ORDER_C ? dimensions - 1 - i : i;
        int64_t place = rank; /* the grid is in C order whatever the array's is */
        for (int64_t later = axis + 1; later < dimensions; later++) {
            place /= grid[later];
        }
        int64_t block = blocks[axis];
        if (ways[axis] == MPI_DISTRIBUTE_NONE) {
            block = sizes[axis];
        } else if (block == MPI_DISTRIBUTE_DFLT_DARG) {
            block = ways[axis] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[axis] - 1) / grid[axis] + 1;
        }
        slab.part = dealt(work, slab, sizes[axis], block, grid[axis], place % grid[axis]);
        slab.extent *= sizes[axis];
    }
    return slab.part;
}

static struct layout_node from_one_type(struct flattening *work,
                                        const struct type_contents *contents, struct flat old)
{
    const int64_t *numbers = contents->numbers;
    switch (contents->combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return old.part;
    case MPI_COMBINER_CONTIGUOUS:
        return in_a_row(work, old, numbers[0]);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        return layout_repeat(&work->builder, in_a_row(work, old, numbers[1]), (uint64_t)numbers[0],
                             numbers[2] *
                                 (contents->combiner == MPI_COMBINER_VECTOR ? old.extent : 1));
    case MPI_COMBINER_INDEXED:
        return indexed(work, numbers, old, false, old.extent);
    case MPI_COMBINER_HINDEXED:
        return indexed(work, numbers, old, false, 1);
    case MPI_COMBINER_INDEXED_BLOCK:
        return indexed(work, numbers, old, true, old.extent);
    case MPI_COMBINER_HINDEXED_BLOCK:
        return indexed(work, numbers, old, true, 1);
    case MPI_COMBINER_SUBARRAY:
        return subarray(work, contents, old);
    case MPI_COMBINER_DARRAY:
        return darray(work, contents, old);
    default:
        log_error("a datatype was made by an unknown constructor (combiner %d)",
                  contents->combiner);
        work->failed = true;
        return layout_run(0);
    }
}

/* Extents are the MPI's own, since each pads and bounds types in its own way. */
static struct flat flatten_type(struct flattening *work, MPI_Datatype type)
{
    struct type_facts facts = {0};
    struct type_contents contents;
    if (!work->failed && !contents_measure(type, &facts)) {
        log_error("cannot measure a part of a datatype");
        work->failed = true;
    }
    struct flat flat = {.extent = facts.extent};
    if (work->failed || !facts.size) {
        return flat;
    }
    if (!contents_read(type, &contents)) {
        work->failed = true;
        return flat;
    }
    if (contents.combiner == MPI_COMBINER_NAMED) {
        flat.part = predefined(work, type, &facts);
    } else if (contents.combiner == MPI_COMBINER_STRUCT) {
        flat.part = structure(work, &contents);
    } else {
        struct flat old = contents.type_count ? flatten_type(work, contents.types[0]) : flat;
        flat.part = from_one_type(work, &contents, old);
    }
    contents_free(&contents);
    if (!work->failed && !work->builder.failed &&
        flat.part.count * flat.part.item_size != (uint64_t)facts.size) {
        log_error("the MPI gives a datatype a size that its constructor does not explain");
        work->failed = true;
    }
    return flat;
}

bool flatten(MPI_Datatype type, struct datatype *into)
{
    struct flattening work = {.element = MPI_DATATYPE_NULL};
    struct flat flat = flatten_type(&work, type);
    into->element = work.mixed ? MPI_DATATYPE_NULL : work.element;
    return layout_finish(&work.builder, work.failed ? layout_run(0) : flat.part, flat.extent,
                         into->facts.true_lower, &into->layout) &&
           !work.failed;
}
