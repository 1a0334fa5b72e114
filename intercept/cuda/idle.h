/* Loading a module, unmapping and freeing all wait for the kernels of their context, and hold up
 * every other thread's copies and launches meanwhile. One of those kernels may be waiting for a
 * message. So the layer does these things only in a context that is idle, and keeps it so. */
#ifndef INTERCEPT_CUDA_IDLE_H
#define INTERCEPT_CUDA_IDLE_H

#include "intercept/cuda/context.h"

/* Around a call that queues work which may wait for the host, or that ends a context. */
void idle_begin_submission(void);
void idle_end_submission(void);

/* Inside such a call: a stream capture has begun (1) or ended (-1). */
void idle_count_captures(int change);
bool idle_has_captures(void);

/* For drivers that cannot be asked: the mark is taken before a wait for the whole context. */
uint64_t idle_mark(void);
void idle_note_wait(struct gpu_context *context, uint64_t mark);

/* Between these two the program can queue nothing and end no context. False if it is doing so. */
bool idle_lock(void);
void idle_unlock(void);

/* Under that lock, with the context entered: whether the context is idle, or falls so in a
 * millisecond. */
bool idle_is_reached(struct gpu_context *current);

#endif
