#include "intercept/core/protocol.h"

#include "common/invariant.h"
#include "intercept/core/protocol_log.h"

static int rank_by_cost(const struct protocol *const *table, const struct query *query,
                        struct candidate *candidates)
{
    int count = 0;
    for (; table[count] != NULL; count++) {
        INVARIANT(count < MOST_PROTOCOLS);
        const struct protocol *protocol = table[count];
        uint64_t cost = protocol->cost != NULL ? protocol->cost(query) : UINT64_MAX;
        int at = count;
        for (; at > 0 && candidates[at - 1].cost > cost; at--) {
            candidates[at] = candidates[at - 1];
        }
        candidates[at] = (struct candidate){protocol, count, cost, NULL};
    }
    return count;
}

int protocol_select(const struct protocol *const *table, struct query *query)
{
    struct candidate candidates[MOST_PROTOCOLS];
    int count = query->obstacle == NULL ? rank_by_cost(table, query, candidates) : 0;
    int result = PROTOCOL_DECLINED;
    int next = 0;
    while (next < count && (query->plain_cost == 0 || candidates[next].cost <= query->plain_cost)) {
        query->row = candidates[next].row;
        query->refusal = NULL;
        result = candidates[next].protocol->start(query);
        INVARIANT((result == PROTOCOL_DECLINED) == (query->refusal != NULL));
        if (result != PROTOCOL_DECLINED) {
            break;
        }
        candidates[next++].refusal = query->refusal;
    }
    if (settings.log == LOG_PROTOCOLS && !query->call->is_internal &&
        (query->is_on_gpu || result != PROTOCOL_DECLINED)) {
        protocol_log_choice(query, candidates, count, result != PROTOCOL_DECLINED);
    }
    return result;
}
