/* When the layer may touch a target's memory. The calls that open an epoch may return before the
 * target is ready, so each rank counts its fences and posts where origins can see them, and an
 * origin's first access waits for the count, or for the lock. */
#ifndef INTERCEPT_RMA_SYNC_H
#define INTERCEPT_RMA_SYNC_H

#include "intercept/rma/window.h"

/* After the MPI's own call. Each does nothing for a window without an RMA context. */
void sync_note_fence(struct window *window);
void sync_note_post(struct window *window);
void sync_note_start(struct window *window, bool is_unchecked, bool awaits_posts);
void sync_note_lock(struct window *window, int target); /* a rank or EVERY_TARGET; may wait */
void sync_release(struct window *window, int target);

/* False if no access epoch to the rank is open. Otherwise waits until the rank is ready. */
bool sync_await(struct window *window, int rank);

/* The same wait, for a rank of a dynamic window that has attached no GPU memory so far. It may yet
 * do so before it lets this epoch's accesses in, and the MPI must not be given those. */
void sync_await_attach(struct window *window, int rank, MPI_Aint address);

/* Each logs the cause and returns its error class. */
int epoch_error(const char *why);
int target_error(const struct window *window, int rank);

#endif
