#include "analysis/report/views.h"

const char *const activity_names[ACTIVITY_COUNT] = {
    "point-to-point", "collective",     "one-sided", "other MPI", "download",
    "upload",         "copy on device", "kernel",    "range",
};

void views_add_lane(const struct views *views, const struct lane *lane, size_t lane_count)
{
    for (size_t i = 0; i < views->count; i++) {
        views->list[i].add_lane(views->list[i].data, lane, lane_count);
    }
}

void views_add_span(const struct views *views, const struct span *span)
{
    if (span->end < views->from || span->start > views->to) {
        return;
    }
    for (size_t i = 0; i < views->count; i++) {
        views->list[i].add_span(views->list[i].data, span);
    }
}

void views_add_arrow(const struct views *views, const struct arrow *arrow)
{
    if (arrow->received < views->from || arrow->sent > views->to) {
        return;
    }
    for (size_t i = 0; i < views->count; i++) {
        views->list[i].add_arrow(views->list[i].data, arrow);
    }
}
