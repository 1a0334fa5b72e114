#include "intercept/io/protocols.h"

#include "intercept/io/read_bounds.h"

static const struct protocol *const protocols[] = {
    &cufile_transfer,
    &pipelined_transfer,
    NULL,
};

/* Both make a transfer in parts. Other ranks could take the shared pointer between two, and nothing
 * would start the next part of a call that has returned. */
int transfer_run(struct plan *plan, struct file_call *transfer)
{
    struct transfer_query asked = {plan_query(plan, &transfer->call, -1), plan, transfer};
    if (!layer.staging) {
        asked.query.obstacle = "nothing is staged";
    } else if (transfer->call.mode != CALL_BLOCKING || transfer->shares_pointer) {
        asked.query.obstacle = "the call is non-blocking or uses the shared file pointer";
    }
    int error = protocol_select(protocols, &asked.query);
    return error == PROTOCOL_DECLINED ? transfer_whole(plan, transfer) : error;
}
