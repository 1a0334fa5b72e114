#include "cli/probe/trial.h"
#include "common/array.h"
#include "common/diagnosis.h"

#include <stdio.h>

#define SUMMED trial->type, MPI_SUM

/* Returns the send buffer. */
static const void *begin(struct trial *trial, const char *name, bool in_place, int blocks)
{
    char text[64];
    snprintf(text, sizeof text, "%s%s", name, in_place ? " in place" : "");
    trial_begin(trial, text, blocks);
    return in_place ? MPI_IN_PLACE : trial->buffers[SOURCE];
}

/* Of that block on the first `ranks` ranks. */
static void expect_result(struct trial *trial, int ranks, bool in_place, int block, MPI_Op op)
{
    for (int rank = 0; rank < ranks; rank++) {
        trial_expect(trial, TARGET, 0, FROM(rank, in_place ? TARGET : SOURCE, block),
                     rank == 0 ? MPI_REPLACE : op);
    }
}

static void reduce_for_all(struct trial *trial, const char *name, bool in_place, MPI_Op op)
{
    const void *source = begin(trial, name, in_place, 1);
    COLLECTIVE(trial, MPI_Allreduce, MPI_Iallreduce, source, trial->buffers[TARGET], trial->count,
               trial->type, op, trial->comm);
    expect_result(trial, trial->size, in_place, 0, op);
    trial_end(trial);
}

static void reduce(struct trial *trial, bool in_place)
{
    int root = in_place ? 0 : trial->size - 1;
    const void *source = begin(trial, "MPI_Reduce", in_place, 1);
    bool is_root = trial->rank == root;
    COLLECTIVE(trial, MPI_Reduce, MPI_Ireduce,
               is_root || !in_place ? source : trial->buffers[TARGET],
               is_root ? trial->buffers[TARGET] : NULL, trial->count, SUMMED, root, trial->comm);
    expect_result(trial, is_root ? trial->size : 0, in_place, 0, MPI_SUM);
    trial_end(trial);
}

static void scan(struct trial *trial, bool in_place)
{
    void *target = trial->buffers[TARGET];
    const void *source = begin(trial, "MPI_Scan", in_place, 1);
    COLLECTIVE(trial, MPI_Scan, MPI_Iscan, source, target, trial->count, SUMMED, trial->comm);
    expect_result(trial, trial->rank + 1, in_place, 0, MPI_SUM);
    trial_end(trial);

    source = begin(trial, "MPI_Exscan", in_place, 1);
    COLLECTIVE(trial, MPI_Exscan, MPI_Iexscan, source, target, trial->count, SUMMED, trial->comm);
    expect_result(trial, trial->rank, in_place, 0, MPI_SUM);
    if (trial->rank == 0) {
        trial_ignore(trial, TARGET, 0);
    }
    trial_end(trial);
}

static void reduce_and_scatter(struct trial *trial, bool in_place, bool varies)
{
    int counts[MOST_PROBED_RANKS];
    for (int i = 0; i < trial->size; i++) {
        counts[i] = trial->count;
    }
    void *target = trial->buffers[TARGET];
    const void *source = begin(trial, varies ? "MPI_Reduce_scatter" : "MPI_Reduce_scatter_block",
                               in_place, trial->size);
    if (varies) {
        COLLECTIVE(trial, MPI_Reduce_scatter, MPI_Ireduce_scatter, source, target, counts, SUMMED,
                   trial->comm);
    } else {
        COLLECTIVE(trial, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, source, target,
                   trial->count, SUMMED, trial->comm);
    }
    expect_result(trial, trial->size, in_place, trial->rank, MPI_SUM);
    for (int block = 1; in_place && block < trial->size; block++) {
        trial_ignore(trial, TARGET, block);
    }
    trial_end(trial);
}

/* An MPI that reduces on the GPU has a kernel for each pair, or lacks it. */
static void each_operation_and_type(struct trial *trial)
{
    static const char *const numbers[NUMBER_COUNT] = {"", "int", "int64_t", "float", "double"};
    static const char *const names[] = {"sum", "product", "maximum", "minimum"};
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN};
    for (enum number number = NUMBER_INT; number < NUMBER_COUNT; number++) {
        trial_shape(trial, number, SHAPE_ROW);
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            char name[64];
            snprintf(name, sizeof name, "MPI_Allreduce (%s of %s)", names[i], numbers[number]);
            reduce_for_all(trial, name, false, ops[i]);
        }
    }
}

void try_reductions(struct trial *trial)
{
    trial_shape(trial, NUMBER_DOUBLE, SHAPE_ROW);
    for (int in_place = 0; in_place < 2; in_place++) {
        reduce_for_all(trial, "MPI_Allreduce", in_place, MPI_SUM);
        reduce(trial, in_place);
        scan(trial, in_place);
        reduce_and_scatter(trial, in_place, false);
        reduce_and_scatter(trial, in_place, true);
    }
    if (trial->size > 1) {
        each_operation_and_type(trial);
    }
}
