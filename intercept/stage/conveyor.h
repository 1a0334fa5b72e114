/* Brings a large GPU buffer to the host a piece at a time, through a few bounces. While the caller
 * works on one piece, the next comes down and the one before goes up. */
#ifndef INTERCEPT_STAGE_CONVEYOR_H
#define INTERCEPT_STAGE_CONVEYOR_H

#include "intercept/stage/datatype.h"
#include "intercept/stage/use.h"

enum {
    CONVEYOR_BINS = 3
};

struct bin {
    struct bounce *bounce;
    struct gpu_batch batch;
};

struct conveyor {
    struct datatype *type; /* held */
    void *buffer;
    struct memory memory;
    uint64_t bytes; /* packed */
    uint64_t piece_size;
    bool downloads;
    struct bin bins[CONVEYOR_BINS];
};

/* The size of piece for which the bounces stay well within the pinned limit. */
uint64_t conveyor_piece_size(void);

/* For a surveyed use of one block in one memory. Returns MPI_SUCCESS or, after logging the cause,
 * an error class that is yet to be raised. It must be stopped either way. */
int conveyor_start(struct conveyor *conveyor, const struct use *use, uint64_t bytes,
                   uint64_t piece_size);

uint64_t conveyor_size_of(const struct conveyor *conveyor, uint64_t piece);

/* Pieces are taken in order, from 0. The bounce holds the piece if the use reads. Null if a copy
 * has failed. */
struct bounce *conveyor_take(struct conveyor *conveyor, uint64_t piece);

/* Queues the upload of the first bytes of the piece that was taken last. */
void conveyor_upload(struct conveyor *conveyor, uint64_t piece, uint64_t bytes);

/* Waits for its copies and leaves it all zeros, as which it may be stopped again. False if one
 * failed. */
bool conveyor_stop(struct conveyor *conveyor);

#endif
