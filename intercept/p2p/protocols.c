#include "intercept/p2p/protocols.h"

const struct protocol *const message_protocols[] = {
    &mapped_short_cut.protocol,
    &ring_short_cut.protocol,
    &shared_short_cut.protocol,
    NULL,
};
