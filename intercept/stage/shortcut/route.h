/* Which short cut a message should try. All but route_end_burst run under the sender's lock. */
#ifndef INTERCEPT_STAGE_SHORTCUT_ROUTE_H
#define INTERCEPT_STAGE_SHORTCUT_ROUTE_H

#include "intercept/stage/shortcut/slots.h"

/* The shared ring is worth trying in any case. */
struct route_choice {
    bool by_mapping;
    bool by_device_ring;
};

struct route_choice route_choose(const struct label *label, struct memory memory, bool is_in_a_row,
                                 bool blocking);

/* The program has turned from starting sends to waiting for them. */
void route_end_burst(void);

/* How long a sender waits for its offer to be claimed, in nanoseconds. */
uint64_t route_patience(uint64_t bytes, bool blocking);

void route_note_offer(int receiver, bool was_withdrawn);

#endif
