/* The collectives that only move data. */
#include "cli/probe/trial.h"
#include "common/diagnosis.h"

#include <stdio.h>

enum form {
    REGULAR,
    VARYING,
    TYPED
};

/* One call's arguments. The v and w forms have the blocks in reverse order. */
struct arguments {
    enum form form;
    bool in_place;
    int blocks;
    const void *source;
    void *target;
    int counts[MOST_PROBED_RANKS];
    int starts[MOST_PROBED_RANKS];
    MPI_Aint offsets[MOST_PROBED_RANKS];
    MPI_Datatype types[MOST_PROBED_RANKS];
};

#define BLOCK trial->count, trial->type
#define BLOCKS call.counts, call.starts, trial->type

static int place(const struct arguments *call, int peer)
{
    return call->form == REGULAR ? peer : call->blocks - 1 - peer;
}

static struct arguments begin(struct trial *trial, const char *name, enum form form, bool in_place,
                              int blocks)
{
    struct arguments call = {.form = form,
                             .in_place = in_place,
                             .blocks = blocks,
                             .source = in_place ? MPI_IN_PLACE : trial->buffers[SOURCE],
                             .target = trial->buffers[TARGET]};
    for (int i = 0; i < blocks; i++) {
        call.counts[i] = trial->count;
        call.starts[i] = place(&call, i) * (form == TYPED ? trial->extent : trial->count);
        call.offsets[i] = call.starts[i];
        call.types[i] = trial->type;
    }
    char text[64];
    snprintf(text, sizeof text, "%s%s%s", name,
             form == REGULAR   ? ""
             : form == VARYING ? "v"
                               : "w",
             in_place ? " in place" : "");
    trial_begin(trial, text, blocks);
    return call;
}

static void broadcast(struct trial *trial, int root)
{
    trial_begin(trial, "MPI_Bcast", 1);
    enum side side = trial->rank == root ? SOURCE : TARGET;
    COLLECTIVE(trial, MPI_Bcast, MPI_Ibcast, trial->buffers[side], BLOCK, root, trial->comm);
    trial_expect(trial, side, 0, FROM(root, SOURCE, 0), MPI_REPLACE);
    trial_end(trial);
}

static void gather(struct trial *trial, enum form form, bool in_place)
{
    int root = in_place ? 0 : trial->size - 1;
    struct arguments call = begin(trial, "MPI_Gather", form, in_place, trial->size);
    const void *source = trial->rank == root ? call.source : trial->buffers[SOURCE];
    if (form == REGULAR) {
        COLLECTIVE(trial, MPI_Gather, MPI_Igather, source, BLOCK, call.target, BLOCK, root,
                   trial->comm);
    } else {
        COLLECTIVE(trial, MPI_Gatherv, MPI_Igatherv, source, BLOCK, call.target, BLOCKS, root,
                   trial->comm);
    }
    for (int peer = 0; trial->rank == root && peer < trial->size; peer++) {
        if (!in_place || peer != root) {
            trial_expect(trial, TARGET, place(&call, peer), FROM(peer, SOURCE, 0), MPI_REPLACE);
        }
    }
    trial_end(trial);
}

static void scatter(struct trial *trial, enum form form, bool in_place)
{
    int root = in_place ? trial->size - 1 : 0;
    struct arguments call = begin(trial, "MPI_Scatter", form, in_place, trial->size);
    const void *source = trial->buffers[SOURCE];
    void *target = in_place && trial->rank == root ? MPI_IN_PLACE : call.target;
    if (form == REGULAR) {
        COLLECTIVE(trial, MPI_Scatter, MPI_Iscatter, source, BLOCK, target, BLOCK, root,
                   trial->comm);
    } else {
        COLLECTIVE(trial, MPI_Scatterv, MPI_Iscatterv, source, BLOCKS, target, BLOCK, root,
                   trial->comm);
    }
    if (target != MPI_IN_PLACE) {
        trial_expect(trial, TARGET, 0, FROM(root, SOURCE, place(&call, trial->rank)), MPI_REPLACE);
    }
    trial_end(trial);
}

static void gather_for_all(struct trial *trial, enum form form, bool in_place)
{
    struct arguments call = begin(trial, "MPI_Allgather", form, in_place, trial->size);
    if (form == REGULAR) {
        COLLECTIVE(trial, MPI_Allgather, MPI_Iallgather, call.source, BLOCK, call.target, BLOCK,
                   trial->comm);
    } else {
        COLLECTIVE(trial, MPI_Allgatherv, MPI_Iallgatherv, call.source, BLOCK, call.target, BLOCKS,
                   trial->comm);
    }
    for (int peer = 0; peer < trial->size; peer++) {
        int block = place(&call, peer);
        trial_expect(trial, TARGET, block,
                     in_place ? FROM(peer, TARGET, block) : FROM(peer, SOURCE, 0), MPI_REPLACE);
    }
    trial_end(trial);
}

static void all_to_all(struct trial *trial, enum form form, bool in_place)
{
    struct arguments call = begin(trial, "MPI_Alltoall", form, in_place, trial->size);
    if (form == REGULAR) {
        COLLECTIVE(trial, MPI_Alltoall, MPI_Ialltoall, call.source, BLOCK, call.target, BLOCK,
                   trial->comm);
    } else if (form == VARYING) {
        COLLECTIVE(trial, MPI_Alltoallv, MPI_Ialltoallv, call.source, BLOCKS, call.target, BLOCKS,
                   trial->comm);
    } else {
        COLLECTIVE(trial, MPI_Alltoallw, MPI_Ialltoallw, call.source, call.counts, call.starts,
                   call.types, call.target, call.counts, call.starts, call.types, trial->comm);
    }
    for (int peer = 0; peer < trial->size; peer++) {
        trial_expect(trial, TARGET, place(&call, peer),
                     FROM(peer, in_place ? TARGET : SOURCE, place(&call, trial->rank)),
                     MPI_REPLACE);
    }
    trial_end(trial);
}

static void among_neighbours(struct trial *trial, MPI_Comm ring, enum form form, bool gathers)
{
    struct arguments call =
        begin(trial, gathers ? "MPI_Neighbor_allgather" : "MPI_Neighbor_alltoall", form, false, 1);
    if (gathers && form == REGULAR) {
        COLLECTIVE(trial, MPI_Neighbor_allgather, MPI_Ineighbor_allgather, call.source, BLOCK,
                   call.target, BLOCK, ring);
    } else if (gathers) {
        COLLECTIVE(trial, MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, call.source, BLOCK,
                   call.target, BLOCKS, ring);
    } else if (form == REGULAR) {
        COLLECTIVE(trial, MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, call.source, BLOCK,
                   call.target, BLOCK, ring);
    } else if (form == VARYING) {
        COLLECTIVE(trial, MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, call.source, BLOCKS,
                   call.target, BLOCKS, ring);
    } else {
        COLLECTIVE(trial, MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, call.source, call.counts,
                   call.offsets, call.types, call.target, call.counts, call.offsets, call.types,
                   ring);
    }
    trial_expect(trial, TARGET, 0, FROM(trial->previous, SOURCE, 0), MPI_REPLACE);
    trial_end(trial);
}

/* Of the world's ranks, made once. */
static MPI_Comm ring_of(const struct trial *trial)
{
    static MPI_Comm ring = MPI_COMM_NULL;
    const int weight = 1;
    if (ring == MPI_COMM_NULL) {
        MPI_Dist_graph_create_adjacent(trial->comm, 1, &trial->previous, &weight, 1, &trial->next,
                                       &weight, MPI_INFO_NULL, 0, &ring);
    }
    return ring;
}

void try_collectives(struct trial *trial)
{
    broadcast(trial, 0);
    for (enum form form = REGULAR; form <= TYPED; form++) {
        for (int in_place = 0; in_place < 2; in_place++) {
            if (form != TYPED) {
                gather(trial, form, in_place);
                scatter(trial, form, in_place);
                gather_for_all(trial, form, in_place);
            }
            all_to_all(trial, form, in_place);
        }
        for (int gathers = 0; trial->size > 1 && gathers < (form == TYPED ? 1 : 2); gathers++) {
            among_neighbours(trial, ring_of(trial), form, gathers);
        }
    }
}
