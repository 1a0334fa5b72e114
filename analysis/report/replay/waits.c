/* Whom a call waited for, and how long. */
#include "analysis/report/replay/state.h"
#include "common/smaller.h"

static void keep_later(struct cause *kept, struct cause cause)
{
    if (cause.until > kept->until || (cause.until == kept->until && cause.kind < kept->kind)) {
        *kept = cause;
    }
}

void wait_blame(struct call *waiter, enum wait_kind kind, const struct call *culprit,
                const struct call *source)
{
    for (; waiter != NULL && culprit != NULL; waiter = waiter->prelude) {
        if (kind == WAIT_LATE_SENDER || !waiter->traits->is_probe) {
            keep_later(&waiter->needed,
                       (struct cause){source->span.start, kind, culprit->share, source->id});
        }
    }
}

void wait_blame_receiver(struct call *waiter, const struct call *receive, uint64_t sent,
                         bool may_be_eager)
{
    struct cause cause = {receive->span.start, WAIT_LATE_RECEIVER, receive->share, receive->id};
    if (may_be_eager) {
        keep_later(&waiter->eager_receiver, cause);
        return;
    }
    /* Polls that ended before the send began were for something else. */
    for (; call_ran_until(waiter, sent + 1); waiter = waiter->prelude) {
        if (!waiter->traits->is_probe) {
            keep_later(&waiter->receiver, cause);
        }
    }
}

/* At least so much of it lies before that moment. */
static uint64_t part_before(struct call_part part, uint64_t moment)
{
    return excess(part.time, excess(part.last_end, moment));
}

static uint64_t own_time_until(const struct call *call, uint64_t moment)
{
    const struct span *span = &call->span;
    uint64_t passed = excess(smaller(moment, span->end), span->start);
    return smaller(excess(passed, part_before(call->inner, moment)), call_own_length(call));
}

/* A send that is still being copied, or whose call waits for something else, loses nothing. */
static uint64_t wait_for_receiver(const struct call *call, struct cause receiver,
                                  uint64_t other_wait)
{
    uint64_t copying = part_before(call->copying, receiver.until);
    return excess(own_time_until(call, receiver.until),
                  copying > other_wait ? copying : other_wait);
}

static void book(struct replay *replay, struct call *call, struct cause cause, uint64_t length)
{
    uint64_t wait = call_time_inside_mpi(call, length);
    if (wait == 0) {
        return;
    }
    struct span *span = &call->span;
    if (wait > span->wait) {
        span->wait_kind = cause.kind;
        span->culprit_rank = cause.culprit->rank;
    }
    span->wait += wait;
    if (call->stack != NULL) {
        call->stack->waiting += wait;
    }
    history_add_wait(&replay->history, call->id, cause.source, wait);
    call->share->costs.waits[cause.kind] += wait;
    report_add_blame(replay->report, call->share->site,
                     (struct blame){cause.kind, cause.culprit->rank, cause.culprit->site, wait});
}

void wait_book(struct replay *replay, struct call *call)
{
    if (call->traits->is_setup) {
        return;
    }
    uint64_t first = own_time_until(call, call->needed.until);
    book(replay, call, call->needed, first);
    /* A send that may have been eager is blamed only where nothing else explains the time. */
    struct cause receiver = call->receiver;
    if (!call->moves_much && wait_for_receiver(call, call->eager_receiver, first) > first) {
        keep_later(&receiver, call->eager_receiver);
    }
    book(replay, call, receiver, wait_for_receiver(call, receiver, first));
}
