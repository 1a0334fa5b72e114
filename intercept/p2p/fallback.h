/* The buffered fallback, where the data of a rendezvous wait after a timeout: in the file of the
 * sender's control segment, far past its end. Both functions log the cause of a failure. */
#ifndef INTERCEPT_P2P_FALLBACK_H
#define INTERCEPT_P2P_FALLBACK_H

#include "intercept/copy/copy.h"

bool fallback_write(int slot, struct region data);

/* Reads the first bytes, and gives all of the slot's pages back to the system. */
bool fallback_read(int sender, int slot, struct region to);

#endif
