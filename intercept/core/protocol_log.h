/* The lines of `--log protocols`. Each is printed once for a call, a peer and a power of two of
 * sizes. */
#ifndef INTERCEPT_CORE_PROTOCOL_LOG_H
#define INTERCEPT_CORE_PROTOCOL_LOG_H

#include "intercept/core/protocol.h"

/* One protocol's part in a choice. */
struct candidate {
    const struct protocol *protocol;
    int row;
    uint64_t cost;       /* UINT64_MAX if it is not known */
    const char *refusal; /* null unless it has declined */
};

/* They are in the order of asking. If one was taken, it is the first that has not declined. */
void protocol_log_choice(const struct query *query, const struct candidate *candidates, int count,
                         bool is_taken);

/* A message into GPU memory, whose path its sender has chosen. */
void protocol_log_receive(int source, uint64_t bytes, enum path path);

#endif
