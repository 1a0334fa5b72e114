#include "analysis/check/checker.h"
#include "analysis/memory.h"

#include <inttypes.h>
#include <stdlib.h>

static void check_event(void *data, const struct event *event)
{
    struct checker *checker = data;
    check_time(checker, event);
    switch (event->type) {
    case EVENT_ENTER:
    case EVENT_LEAVE:
        check_region(checker, event);
        break;
    case EVENT_SEND:
        check_send(checker, event);
        break;
    case EVENT_RECEIVE:
        check_receive(checker, event);
        break;
    case EVENT_SEND_STARTED:
    case EVENT_RECEIVE_STARTED:
    case EVENT_COLLECTIVE_STARTED:
        check_request_start(checker, event);
        break;
    case EVENT_SEND_ENDED:
    case EVENT_RECEIVE_ENDED:
    case EVENT_COLLECTIVE_ENDED:
    case EVENT_REQUEST_CANCELLED:
        check_request_end(checker, event);
        break;
    case EVENT_BLOCK:
        break;
    case EVENT_COLLECTIVE_BEGIN:
        check_collective_pair(checker, event);
        break;
    case EVENT_COLLECTIVE_END:
        check_collective_pair(checker, event);
        check_collective(checker, event);
        break;
    case EVENT_WINDOW_COLLECTIVE_END:
        check_collective_pair(checker, event);
        check_window_event(checker, event);
        break;
    default:
        check_window_event(checker, event);
    }
}

/* Some tools declare nothing. */
static void check_event_counts(struct checker *checker)
{
    const struct definitions *all = checker->definitions;
    bool declares = definitions_event_count(all) != 0;
    for (size_t i = 0; declares && i < all->location_list.count; i++) {
        const struct location *location = all->location_list.items[i];
        if (location->events_read != location->event_count) {
            PROBLEM(checker, (struct place){0},
                    "location %" PRIu64 " declares %" PRIu64 " events but holds %" PRIu64,
                    location->is.id, location->event_count, location->events_read);
        }
    }
}

bool check_archive(struct archive *archive, struct verdict *verdict)
{
    const struct definitions *definitions = &archive->definitions;
    *verdict = (struct verdict){0};
    struct checker checker = {
        .definitions = definitions,
        .verdict = verdict,
        .ends_early = archive->has_gap[GAP_PARTIAL] || archive->has_gap[GAP_CAPPED],
        .has_holes = archive->has_gap[GAP_PAUSED] || archive->has_gap[GAP_FILTERED],
        .may_drift = archive->has_gap[GAP_PARTIAL],
        .timelines = new_zeroed(definitions->locations.count, sizeof *checker.timelines),
        .processes = new_zeroed(definitions->processes.count, sizeof *checker.processes),
    };
    bool was_read = events_read(archive, check_event, &checker, &verdict->events);
    checker.is_silent = !was_read;
    check_event_counts(&checker);
    finish_timelines(&checker);
    finish_requests(&checker);
    finish_messages(&checker);
    finish_collectives(&checker);
    finish_windows(&checker);
    free(checker.timelines);
    free(checker.processes);
    return was_read;
}
