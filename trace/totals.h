/* A thread's totals, in a table of fixed size that is mapped from the journal. */
#ifndef TRACE_TOTALS_H
#define TRACE_TOTALS_H

#include "trace/threads.h"

void totals_add(struct thread_recorder *self, const struct call_shape *shape, enum path path,
                uint64_t ticks);

/* What journal_map gave for the table, or null. */
void *totals_memory(const struct thread_recorder *self);

void totals_close(struct thread_recorder *self);

#endif
