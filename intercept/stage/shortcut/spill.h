/* Where the data of a withdrawn offer wait: in the file of the sender's board, far past its end.
 * Both functions log the cause of a failure. */
#ifndef INTERCEPT_STAGE_SHORTCUT_SPILL_H
#define INTERCEPT_STAGE_SHORTCUT_SPILL_H

#include "intercept/cuda/gpu.h"

bool spill_write(int slot, struct memory memory, const struct stretch *data);

/* Reads the first bytes, and gives all of the slot's pages back to the system. */
bool spill_read(int sender, int slot, char *to, uint64_t bytes);

#endif
