/* Where a job's time and bytes went. A trace or a summary fills it, and the outputs only read it.
 * Times are nanoseconds; moments count from the trace's first event. */
#ifndef ANALYSIS_REPORT_REPORT_H
#define ANALYSIS_REPORT_REPORT_H

#include "analysis/archive.h"
#include "common/terms.h"

#define NO_RANK (-1)
#define SIZE_CLASS_COUNT 65 /* 0 bytes, and each power of two */

enum wait_kind {
    WAIT_LATE_SENDER,
    WAIT_LATE_RECEIVER,
    WAIT_COLLECTIVE,
    WAIT_FENCE,
    WAIT_LOCK,
    WAIT_KIND_COUNT
};

enum copy_kind {
    COPY_DOWNLOAD,
    COPY_UPLOAD,
    COPY_ON_DEVICE, /* packing too */
    COPY_KIND_COUNT
};

/* Why bytes moved. */
enum role {
    ROLE_SENT,
    ROLE_RECEIVED,
    ROLE_COLLECTIVE,
    ROLE_ONE_SIDED,
    ROLE_FILE,
    ROLE_PERSISTENT, /* a summary does not tell what MPI_Start started */
    ROLE_COUNT
};

extern const char *const wait_names[WAIT_KIND_COUNT];
extern const char *const copy_names[COPY_KIND_COUNT];
extern const char *const role_names[ROLE_COUNT];

/* Of some calls: those of a site, a function, a rank or the job. */
struct costs {
    uint64_t calls;
    uint64_t bytes;
    uint64_t time;
    uint64_t longest;
    uint64_t time_before; /* outside MPI, since the thread's last call */
    uint64_t waits[WAIT_KIND_COUNT];
    uint64_t staged_time;
    uint64_t copy_time[COPY_KIND_COUNT]; /* parts of staged_time */
    uint64_t pageable_time;
    uint64_t gpu_idle_time;
    uint64_t unsynchronised_calls;
    uint64_t unfinished_calls;
    uint64_t unfinished_time;
};

/* One MPI function, called from one source line. What is not known is empty, or 0. */
struct site {
    char *call;
    char *function;
    char *file;
    uint32_t line;
    struct costs costs;
    ARRAY_OF(struct share *) shares;
    ARRAY_OF(struct blame *) blames;
};

/* One rank's calls at a site. */
struct share {
    struct site *site;
    int rank;
    struct costs costs;
};

/* How long a site waited for one rank to reach another site. */
struct blame {
    enum wait_kind kind;
    int rank;
    const struct site *site;
    uint64_t time;
};

struct function_costs {
    const char *name;
    struct costs costs;
};

struct rank {
    struct costs costs;
    uint64_t active_time; /* of its threads that call MPI, less setup_time */
    uint64_t setup_time;  /* in MPI_Init, MPI_Finalize and their like */
    uint64_t caused_wait;
    uint64_t first_time;           /* of its first event */
    uint64_t summarised_init_time; /* part of setup_time */
    bool is_summarised;
};

struct volume {
    uint64_t count;
    uint64_t bytes;
};

/* What went from one rank to another out of one kind of memory. */
struct flow {
    enum memory_kind kind;
    int from;
    int to;
    struct volume volume;
};

struct comm_use {
    const struct comm *comm;
    struct volume messages;
    struct volume collectives;
};

struct imbalance {
    int busiest; /* the rank with most time outside MPI; NO_RANK with fewer than two */
    int idlest;
    uint64_t mean;
    uint64_t lost;
};

struct finding {
    const char *kind;
    uint64_t lost;
    const struct site *site;
    int rank; /* that loses most */
    int culprit_rank;
    const struct site *culprit_site; /* or null */
    char *text;
    const char *advice;
};

struct report {
    const char *path;
    struct archive archive;      /* open if has_trace */
    char summary_path[PATH_MAX]; /* if has_summary */
    bool has_trace;
    bool has_summary;
    bool is_foreign;
    bool has_gpu_activity;
    bool has_forgotten; /* too much stayed open */
    bool has_gap[GAP_COUNT];
    char *mpi_version; /* these two may be null */
    char *staging_reason;

    uint64_t duration;
    uint64_t events;
    uint64_t matched_messages;
    uint64_t unmatched_ends;
    uint64_t early_messages; /* received before they were sent */
    int rank_count;
    struct rank *ranks;
    struct volume traffic[MEMORY_KIND_COUNT][PATH_COUNT][ROLE_COUNT];
    struct volume sizes[MEMORY_KIND_COUNT][SIZE_CLASS_COUNT];
    struct volume copies[COPY_KIND_COUNT];
    uint64_t copy_time[COPY_KIND_COUNT]; /* on the staging streams, inside calls or not */
    struct map site_map, share_map, blame_map, flow_map, comm_map, cuda_failure_map;

    /* report_conclude makes the rest. Sites, functions and communicators are in falling order. */
    struct costs total;
    uint64_t active_time;
    uint64_t setup_time;
    struct imbalance imbalance;
    ARRAY_OF(struct site *) sites;
    ARRAY_OF(struct function_costs) functions;
    ARRAY_OF(struct flow) flows;
    ARRAY_OF(struct comm_use) comms;
    ARRAY_OF(struct finding) findings;
    ARRAY_OF(char *) notes;
};

/* The entry for these keys, made if it is new. */
struct site *report_site(struct report *report, const char *call, const char *function,
                         const char *file, uint32_t line);
struct share *report_share(struct report *report, struct site *site, int rank);
struct comm_use *report_comm(struct report *report, const struct comm *comm);

void report_add_blame(struct report *report, struct site *waiter, struct blame blame);

/* Messages or one-sided accesses, all of one size class. Either rank may be NO_RANK. */
void report_add_flow(struct report *report, struct flow flow);

void report_conclude(struct report *report);
void report_free(struct report *report);

void costs_add(struct costs *sum, const struct costs *part);
uint64_t costs_waiting(const struct costs *costs);
uint64_t costs_copying(const struct costs *costs);

static inline void volume_add(struct volume *sum, struct volume part)
{
    sum->count += part.count;
    sum->bytes += part.bytes;
}

/* a - b, but never below 0. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t rank_time_outside(const struct rank *rank)
{
    return excess(rank->active_time, rank->costs.time);
}

static inline bool path_is_staged(enum path path)
{
    return path != PATH_NONE && path != PATH_DIRECT && path != PATH_CUFILE;
}

/* For qsort: negative if `a` is the larger. */
static inline int larger_first(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

#endif
