/* The threads on which a trace is decoded and analysed. */
#ifndef ANALYSIS_THREADS_H
#define ANALYSIS_THREADS_H

#include <pthread.h>
#include <stddef.h>

pthread_t threads_start_one(void *(*run)(void *argument), void *argument);

/* Calls `task` with each index below `count`, on several cores, and returns when all are done. */
void threads_share(size_t count, void (*task)(void *data, size_t index), void *data);

#endif
