/* What a replay shows to those who draw timelines. */
#ifndef ANALYSIS_REPORT_VIEWS_H
#define ANALYSIS_REPORT_VIEWS_H

#include "analysis/report/report.h"

/* Threads and streams have four activities each, and threads also the program's own ranges. */
enum activity {
    ACTIVITY_POINT_TO_POINT,
    ACTIVITY_COLLECTIVE,
    ACTIVITY_ONE_SIDED,
    ACTIVITY_OTHER_MPI,
    ACTIVITY_DOWNLOAD, /* these three are in the order of enum copy_kind */
    ACTIVITY_UPLOAD,
    ACTIVITY_DEVICE_COPY,
    ACTIVITY_KERNEL,
    ACTIVITY_RANGE,
    ACTIVITY_COUNT
};

#define ACTIVITIES_PER_LANE 4

extern const char *const activity_names[ACTIVITY_COUNT];

/* A thread or a GPU stream. Lanes are numbered rank by rank, threads first. */
struct lane {
    size_t number;
    int rank;
    bool is_stream;
    const char *name;
};

struct span {
    const struct lane *lane;
    uint64_t start;
    uint64_t end;
    uint64_t busy; /* less than its length if it stands for a run of polls */
    enum activity activity;
    const char *name;
    const struct site *site; /* of an MPI call */
    bool is_setup;
    enum memory_kind kind;
    enum path path;
    uint64_t bytes;     /* of the buffers that it named, as in the tables */
    uint64_t completed; /* the bytes of requests that earlier calls started */
    uint64_t wait;
    enum wait_kind wait_kind;
    int culprit_rank;
};

struct arrow {
    const struct lane *from;
    const struct lane *to;
    uint64_t sent;
    uint64_t received;
    uint64_t bytes;
    uint32_t tag;
    const struct comm *comm;
};

/* It gets all lanes first, in order; then spans and arrows, in no order. */
struct view {
    void *data;
    void (*add_lane)(void *data, const struct lane *lane, size_t lane_count);
    void (*add_span)(void *data, const struct span *span);
    void (*add_arrow)(void *data, const struct arrow *arrow);
};

struct views {
    struct view list[2];
    size_t count;
    uint64_t from; /* what lies wholly outside these moments is not shown */
    uint64_t to;
};

void views_add_lane(const struct views *views, const struct lane *lane, size_t lane_count);
void views_add_span(const struct views *views, const struct span *span);
void views_add_arrow(const struct views *views, const struct arrow *arrow);

#endif
