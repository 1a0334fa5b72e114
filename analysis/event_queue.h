/* Carries events, in their order, from the thread that decodes them to the one that handles them.
 */
#ifndef ANALYSIS_EVENT_QUEUE_H
#define ANALYSIS_EVENT_QUEUE_H

#include "analysis/events.h"

struct event_queue;

/* Runs `produce` on a thread of its own, and `handle` on this one for each event that it adds. */
void event_queue_run(void (*produce)(struct event_queue *queue, void *source), void *source,
                     event_handler *handle, void *data);

/* The place for the next event, with room for its attributes. It is added by the next such call, or
 * by the producer's return. */
struct event *event_queue_next(struct event_queue *queue);

#endif
