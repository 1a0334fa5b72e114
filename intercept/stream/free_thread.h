/* A thread that frees MPI objects for the workers. That runs the program's attribute callbacks,
 * which may wait for the GPU, and so for a worker. It is started when first needed. */
#ifndef INTERCEPT_STREAM_FREE_THREAD_H
#define INTERCEPT_STREAM_FREE_THREAD_H

#include <stdint.h>

/* Frees at once if there can be no thread. */
void free_thread_add(void (*free_object)(uintptr_t handle), uintptr_t handle);

/* Waits for all that was added, and ends the thread. */
void free_thread_finish(void);

#endif
