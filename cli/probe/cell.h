/* One cell of doctor's table: a family's calls on one kind of memory, at one size. */
#ifndef CLI_PROBE_CELL_H
#define CLI_PROBE_CELL_H

#include "common/diagnosis.h"

/* Collective. Returns only if all worked. */
void try_cell(enum call_family family, enum probed_memory memory, int bytes, const char *folder);

#endif
