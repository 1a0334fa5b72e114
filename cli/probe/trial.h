/* One call and its check. Each rank has two buffers, made of blocks. A step fills both with values
 * that every rank can work out, makes its call, notes what should have changed, and compares all.
 */
#ifndef CLI_PROBE_TRIAL_H
#define CLI_PROBE_TRIAL_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

enum side {
    SOURCE,
    TARGET,
    SIDE_COUNT
};

enum number {
    NUMBER_ANY_INT, /* for moving; the rest are so small that sums and products are exact */
    NUMBER_INT,
    NUMBER_LONG,
    NUMBER_FLOAT,
    NUMBER_DOUBLE,
    NUMBER_COUNT
};

/* All but the first describe the same: pieces, each with a gap of its own length after it. */
enum shape {
    SHAPE_ROW,
    SHAPE_VECTOR,
    SHAPE_INDEXED,
    SHAPE_STRUCT,
    SHAPE_SUBARRAY,
    SHAPE_COUNT
};

struct trial {
    MPI_Comm comm;
    int rank, size, next, previous;
    int bytes; /* of data in a block */
    bool nonblocking;
    MPI_Request request;
    const char *file;
    char *buffers[SIDE_COUNT];
    bool is_on_gpu[SIDE_COUNT];

    /* Set by trial_shape. A block is `count` of `type`, and `extent` bytes from the next. */
    enum number number;
    enum shape shape;
    int count;
    MPI_Datatype type;
    int extent;
    int piece;
};

/* A block of some rank's buffer, as it was before the call. */
struct origin {
    int rank;
    enum side side;
    int block;
};

#define FROM(rank, side, block) ((struct origin){rank, side, block})

/* How large each buffer must be. */
size_t trial_capacity(void);

void trial_use_comm(struct trial *trial, MPI_Comm comm);
void trial_shape(struct trial *trial, enum number number, enum shape shape);

static inline char *block_of(const struct trial *trial, enum side side, int block)
{
    return trial->buffers[side] + (size_t)block * (size_t)trial->extent;
}

/* Collective. The call may touch that many blocks of each buffer. */
void trial_begin(struct trial *trial, const char *call, int blocks);

/* The block should have become the origin or, unless `op` is MPI_REPLACE, be combined with it. */
void trial_expect(struct trial *trial, enum side side, int block, struct origin origin, MPI_Op op);

/* MPI leaves the block's content open. */
void trial_ignore(struct trial *trial, enum side side, int block);

/* These do not return if a byte is wrong. */
void trial_check(struct trial *trial, enum side side);
void trial_end(struct trial *trial);

/* Makes a collective in the trial's form. */
#define COLLECTIVE(trial, blocking, starting, ...)                                                 \
    ((trial)->nonblocking ? (starting(__VA_ARGS__, &(trial)->request),                             \
                             MPI_Wait(&(trial)->request, MPI_STATUS_IGNORE))                       \
                          : blocking(__VA_ARGS__))

/* The families. */
void try_messages(struct trial *trial);
void try_one_exchange(struct trial *trial);
void try_collectives(struct trial *trial);
void try_reductions(struct trial *trial);
void try_put_and_get(struct trial *trial);
void try_atomics(struct trial *trial);
void try_files(struct trial *trial);

/* Makes MPI errors findings. A window does not inherit that. */
void errors_start(void);
void errors_watch_window(MPI_Win window);

/* For files, whose handlers MPICH 4.0 frees too often. */
void errors_check(int code);

#endif
