/* The few lines that rank 0 prints at the job's end. */
#ifndef INTERCEPT_CORE_STATS_H
#define INTERCEPT_CORE_STATS_H

#include "common/terms.h"

#include <stdint.h>

/* A buffer of this size went to MPI. */
void stats_add(enum memory_kind kind, uint64_t bytes);

/* A message takes that one. One thread at a time. */
void stats_add_short_cut(enum path path);

/* Collective. `staging` says whether and why; `result` where the recording is, and may be empty. */
void stats_report(const char *staging, const char *result);

#endif
