/* Long collectives whose ranks are on several nodes. The job has --nodes=N of them, with its ranks
 * in blocks, or in turns with --cyclic=1. Other options: --draws=N, --seed=N, --bytes=N, which a
 * drawn call has at least, --only-gpu=1, and --gpus=N. */
#ifndef TESTS_PROGRAMS_BETWEEN_NODES_BETWEEN_NODES_H
#define TESTS_PROGRAMS_BETWEEN_NODES_BETWEEN_NODES_H

#include "tests/programs/support/buffer.h"
#include "tests/programs/support/cases.h"
#include "tests/programs/support/random.h"

enum {
    LEAST_BYTES = 512 << 10, /* that are pipelined */
    LEAST_REDUCED = 64 << 10
};

/* The first gives every rank the same draws. */
extern struct random shared, own;
void seed_draws(int number);

#endif
