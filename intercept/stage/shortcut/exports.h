/* The sender's device allocations that neighbours keep mapped. A mapping keeps freed memory alive,
 * so together they stay within a budget. All of this runs under the sender's lock. */
#ifndef INTERCEPT_STAGE_SHORTCUT_EXPORTS_H
#define INTERCEPT_STAGE_SHORTCUT_EXPORTS_H

#include "intercept/cuda/sharing.h"

#include <stdatomic.h>

extern atomic_bool exports_have_begun;

/* The export of an allocation if the receiver has mapped it, and then it is held. Otherwise -1, and
 * an allocation that keeps coming is shown to the receiver. A ring's segments are outside the
 * budget. */
int exports_hold(struct gpu_allocation allocation, struct memory memory, int receiver,
                 bool is_ring);
void exports_let_go(int export);

/* Has the neighbours unmap what the program has freed. */
void exports_sweep(void);

/* The same for an allocation that is about to be freed. */
void exports_withdraw(uint64_t id);
#define EVERY_EXPORT UINT64_MAX

/* Makes a segment of the device ring if it has not been made, or has gone. Its id is 0 if there is
 * none. */
struct gpu_allocation exports_ring_segment(int index, struct memory near);

/* Frees the segments that hold no message. */
void exports_free_ring(void);

#endif
