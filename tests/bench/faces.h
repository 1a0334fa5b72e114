/* The exchange of a cube's faces. Its size is the cube's edge in cells, and one job has one. */
#ifndef TESTS_BENCH_FACES_H
#define TESTS_BENCH_FACES_H

#include "tests/bench/measure.h"

extern const struct measure faces_measure;

/* Frees the datatypes, if there are any. */
void faces_end(void);

#endif
