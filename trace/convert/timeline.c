#include "trace/convert/timeline.h"

#include <errno.h>

bool timeline_begin_location(struct timeline *timeline)
{
    OTF2_LocationRef location = location_of((uint32_t)timeline->references->journal->rank,
                                            (uint32_t)timeline->locations.count);
    timeline->writer =
        conversion_failure == 0 ? OTF2_Archive_GetEvtWriter(timeline->archive, location) : NULL;
    timeline->time = 0;
    if (timeline->writer == NULL) {
        conversion_fail(errno);
    }
    return timeline->writer != NULL;
}

void timeline_end_location(struct timeline *timeline, struct written_location location)
{
    OTF2_EvtWriter_GetNumberOfEvents(timeline->writer, &location.events);
    if (conversion_failure == 0) {
        OTF2_Archive_CloseEvtWriter(timeline->archive, timeline->writer);
    }
    timeline->writer = NULL;
    if (timeline->time > timeline->last_time) {
        timeline->last_time = timeline->time;
    }
    if (!ARRAY_PUSH(&timeline->locations, location)) {
        conversion_fail(ENOMEM);
    }
}
