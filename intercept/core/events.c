#include "intercept/core/events.h"

void events_begin(struct events *events, bool blocking)
{
    if (blocking) {
        if (events->sends) {
            trace_send(&events->sent);
        } else if (events->is_collective) {
            trace_collective_begin(&events->collective);
        }
        return;
    }
    if (events->sends) {
        events->request = trace_send_started(&events->sent);
    } else if (events->is_collective) {
        events->request = trace_collective_started(&events->collective);
    }
    if (events->receives) {
        events->receive_request = trace_receive_started(&events->wanted);
    }
}

/* False if nothing arrived, or nobody can say from whom. */
static bool arrival(const struct events *events, const struct outcome *outcome,
                    struct trace_message *message)
{
    *message = events->wanted;
    message->inexact |= outcome->truncated;
    if (outcome->status != NULL) {
        message->peer = outcome->status->MPI_SOURCE;
        message->tag = outcome->status->MPI_TAG;
        message->bytes = outcome->bytes;
    }
    return outcome->happened && message->peer >= 0 && message->tag >= 0;
}

void events_end(struct events *events, bool blocking, const struct outcome *outcome)
{
    struct trace_message message;
    bool arrived = events->receives && arrival(events, outcome, &message);
    if (blocking) {
        if (outcome->refused && events->sends) {
            trace_send_refused();
        } else if (arrived) {
            trace_receive(&message);
        } else if (events->is_collective && !outcome->refused) {
            trace_collective_end(&events->collective);
        }
        return;
    }
    if (events->is_collective && !outcome->refused) {
        trace_collective_ended(events->request, &events->collective);
    } else if (events->sends && outcome->happened) {
        trace_send_ended(events->request);
    } else if (events->sends || events->is_collective) {
        trace_request_cancelled(events->request);
    }
    if (arrived) {
        trace_receive_ended(events->receive_request, &message);
    } else if (events->receives) {
        trace_request_cancelled(events->receive_request);
    }
    events->request = events->receive_request = 0;
}
