/* Where a job's time and bytes went. A trace or a summary fills it, and the outputs only read it.
 * Times are nanoseconds; moments count from the trace's first event. */
#ifndef ANALYSIS_REPORT_REPORT_H
#define ANALYSIS_REPORT_REPORT_H

#include "analysis/archive.h"
#include "analysis/report/selection.h"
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

/* What the run is replayed with. */
enum change {
    CHANGE_NO_STAGING,
    CHANGE_IDEAL_NETWORK,
    CHANGE_EVEN_LOAD,
    CHANGE_COUNT,
    CHANGE_NO_WAITS = CHANGE_COUNT, /* these two are only for one site */
    CHANGE_NO_TIME,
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
    uint64_t host_staged_time;           /* of those, in calls whose data passed through the host */
    uint64_t pageable_time;
    /* Parts of the time without waits, which a transfer that stays on the GPU would not take. */
    uint64_t staging_loss;
    uint64_t sharing_loss; /* in calls that do stay there, on a GPU that ranks use in turn */
    uint64_t gpu_idle_time;
    uint64_t unsynchronised_calls;
    uint64_t unfinished_calls;
    uint64_t unfinished_time;
};

/* Time at a site: outside MPI since the thread's last call, and in the site's own calls. */
struct site_time {
    uint64_t before;
    uint64_t inside;
};

enum site_kind {
    SITE_COMMUNICATES,
    SITE_LOCAL, /* no network would make it faster: packing, files, making objects */
    SITE_STARTS_MPI,
    SITE_ENDS_MPI
};

struct code_place {
    const char *function;
    const char *file;
    uint32_t line;
};

/* A site's calls with one stack. Once the report is concluded, those from one calling line. */
struct stack_use {
    const struct calling_context *frame;
    struct code_place place;
    uint64_t calls;
    uint64_t time;
    uint64_t waiting;
};

/* One call on the timeline. */
struct mark {
    const struct site *site; /* null: there is none */
    size_t lane;
    int rank;
    uint64_t start;
    uint64_t end;
};

/* The call of a site that lost most in one way. */
struct instance {
    uint64_t lost;
    struct mark call;
    struct mark culprit;
};

/* One MPI function, called from one source line. What is not known is empty, or 0. */
struct site {
    char *call;
    char *function;
    char *file;
    uint32_t line;
    uint32_t number;     /* from 0, in the order in which they were met */
    enum site_kind kind; /* if it is in a trace */
    struct costs costs;
    struct instance worst_wait[WAIT_KIND_COUNT];
    struct instance worst_rest; /* by its time without waits */
    ARRAY_OF(struct share *) shares;
    ARRAY_OF(struct blame *) blames;
    ARRAY_OF(struct stack_use *) stacks; /* slowest first; in the end none unless they differ */
};

/* One rank's calls at a site. */
struct share {
    struct site *site;
    int rank;
    uint32_t number; /* among those of its rank */
    struct costs costs;
    struct site_time on_path; /* the critical one */
    uint64_t on_path_for_gpu; /* the part of its work there in which it waits for the GPU */
    /* The waits that its delays have caused. */
    struct {
        double direct;
        double spread; /* by those waits, along a chain */
        double inside; /* the part of both for delays in its own calls */
    } delay_cost;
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

enum mps {
    MPS_UNKNOWN,
    MPS_OFF,
    MPS_ON
};

/* One GPU of the machine. Its times are unions over streams and ranks. */
struct device {
    char *name;
    bool is_identified; /* the name is its UUID */
    enum mps mps;
    ARRAY_OF(int) ranks;
    bool is_observed; /* the trace has the program's own work on it */
    uint64_t kernel_time;
    uint64_t busy_time;       /* with copies */
    unsigned running_kernels; /* while the trace is read */
    unsigned running_works;
    uint64_t since;
};

/* The launches of one name. */
struct kernel {
    const char *name;
    uint64_t count;
    uint64_t time;
    uint64_t longest;
    uint64_t overlap; /* while its rank is in MPI, or the layer copies for it */
    uint64_t on_path;
};

struct rank {
    const struct device *device; /* the last that it used, if the trace names any */
    uint32_t node;
    uint64_t gpu_wait_time;
    struct costs costs;
    uint64_t active_time; /* of its threads that call MPI, less setup_time */
    uint64_t setup_time;  /* in MPI_Init, MPI_Finalize and their like */
    uint64_t useful_time; /* of the run, outside MPI */
    uint64_t idle_time;   /* from its end to that of the run */
    uint64_t caused_wait;
    uint64_t first_time;           /* of its first event */
    uint64_t summarised_init_time; /* part of setup_time */
    bool is_summarised;
    ARRAY_OF(struct share *) shares;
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
    struct volume collective; /* a part of that */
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

/* A site's part of the critical path. */
struct path_part {
    const struct site *site;
    const struct share *longest; /* of the ranks on which the path is there */
    struct site_time time;
    uint64_t for_gpu;
    double imbalance; /* its share of all waits */
};

/* A stretch of the critical path on one thread. */
struct path_leg {
    size_t lane;
    uint64_t start;
    uint64_t end;
};

/* The ranks' time outside MPI, and the longest time that any had. */
struct usage {
    uint64_t ranks;
    uint64_t useful;
    uint64_t most_useful;
    uint64_t elapsed;
};

struct efficiency {
    bool is_known;
    bool has_ideal; /* so the last two are known too */
    double parallel;
    double load_balance;
    double communication;
    double serialisation;
    double transfer;
};

struct node_balance {
    bool is_known;
    double between;
    double within;
};

struct gpu_efficiency {
    bool is_known;
    bool has_offload;
    double offload;
    double parallel;
    double load_balance;
    double communication;
    double orchestration;
};

/* The program's ranges of one name. */
struct phase {
    const char *name;
    uint64_t count;
    uint64_t time;
    uint64_t longest;
    uint64_t calls;
    uint64_t in_mpi;
    struct usage usage;
};

struct iteration {
    uint32_t number; /* from 1 */
    uint64_t start;
    uint64_t time;
    const struct share *cause; /* of a slow one; may be null */
};

struct iterations {
    uint32_t count;          /* 0: no loop was found */
    const struct site *site; /* the last call of each */
    uint64_t median;
    ARRAY_OF(struct iteration) slow;
};

/* The causes of waiting come first, as in enum wait_kind. */
enum loss {
    LOSS_STAGING = WAIT_KIND_COUNT,
    LOSS_SHARED_GPU,
    LOSS_UNFINISHED,
    LOSS_PAGEABLE, /* these four name a site's time that nothing above explains */
    LOSS_SMALL_MESSAGES,
    LOSS_GPU_IDLE,
    LOSS_MPI_TIME,
    LOSS_IMBALANCE,
    LOSS_CUDA_FAILURE,
    LOSS_COUNT
};

extern const char *const loss_names[LOSS_COUNT];

struct finding {
    enum loss kind;
    uint64_t lost;
    const struct site *site;
    int rank; /* that loses most */
    int culprit_rank;
    const struct site *culprit_site; /* or null */
    bool has_gain;
    uint64_t gain; /* by which the run would be shorter */
    struct instance worst;
    char *text;
    char *advice;
};

struct report {
    const char *path;
    struct selection selection;
    struct archive archive;      /* open if has_trace */
    char summary_path[PATH_MAX]; /* if has_summary */
    bool has_trace;
    bool has_summary;
    bool is_foreign;
    bool has_gpu_activity;
    bool has_forgotten; /* too much stayed open */
    bool has_phase;     /* the selected one */
    bool has_gpu_waits;
    bool has_callers;                 /* stacks of more than one frame */
    bool has_nodes;                   /* several */
    bool has_threads;                 /* several of one rank call MPI */
    uint64_t history_limit;           /* bytes; the caller sets it before the trace is read */
    const struct reader_job *readers; /* likewise; null if this process reads alone */
    bool has_outgrown_history;
    bool has_history;       /* so delay costs and iterations are known */
    bool has_whole_history; /* and so are the critical path and `what_if` */
    bool has_gap[GAP_COUNT];
    char *mpi_version; /* these four may be null */
    char *staging_reason;
    char *command;
    char *settings;

    uint64_t duration;
    uint64_t run_begin; /* the run lies between the start of MPI and its end */
    uint64_t whole_run_time;
    uint64_t run_time;              /* of its selected part */
    uint64_t what_if[CHANGE_COUNT]; /* the run's time with each change */
    struct iterations iterations;
    uint64_t events;
    uint64_t between_polls;
    uint64_t matched_messages;
    uint64_t unmatched_ends;
    uint64_t early_messages;       /* received before they were sent */
    uint64_t unplaced_collectives; /* calls that the matrix lacks */
    int rank_count;
    struct rank *ranks;
    struct volume traffic[MEMORY_KIND_COUNT][PATH_COUNT][ROLE_COUNT];
    struct volume sizes[MEMORY_KIND_COUNT][SIZE_CLASS_COUNT];
    struct volume collective_sizes[MEMORY_KIND_COUNT][SIZE_CLASS_COUNT]; /* a part of those */
    struct volume copies[COPY_KIND_COUNT];
    uint64_t copy_time[COPY_KIND_COUNT]; /* on the staging streams, inside calls or not */
    struct map site_map, share_map, blame_map, flow_map, comm_map, cuda_failure_map, phase_map,
        stack_map, device_map, kernel_map;
    ARRAY_OF(struct device *) devices;
    ARRAY_OF(struct path_leg) path_legs; /* the latest first */

    /* report_conclude makes the rest. Sites, functions and communicators are in falling order. */
    struct costs total;
    uint64_t active_time;
    uint64_t idle_time;
    uint64_t setup_time;
    struct imbalance imbalance;
    struct efficiency efficiency;
    struct node_balance node_balance;
    struct gpu_efficiency gpu_efficiency;
    ARRAY_OF(struct kernel) kernels;
    ARRAY_OF(struct share *) root_causes;
    ARRAY_OF(struct path_part) critical_path;
    ARRAY_OF(struct phase) phases;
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

/* As in "--short-cuts=off". */
bool report_has_setting(const struct report *report, const char *setting);

void report_add_blame(struct report *report, struct site *waiter, struct blame blame);

/* To the sizes and the matrix. All are of one size class, and either rank may be NO_RANK. */
void report_add_flow(struct report *report, struct flow flow);
void report_add_to_matrix(struct report *report, struct flow flow);

struct history;
void report_conclude(struct report *report, const struct history *history);
void report_free(struct report *report);

void costs_add(struct costs *sum, const struct costs *part);
uint64_t costs_waiting(const struct costs *costs);
uint64_t costs_copying(const struct costs *costs);
struct site_time costs_without_waits(const struct costs *costs);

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

/* The nearest whole number, but never below 0. */
static inline uint64_t nearest(double value)
{
    return value > 0 ? (uint64_t)(value + 0.5) : 0;
}

static inline struct code_place site_place(const struct site *site)
{
    return (struct code_place){site->function, site->file, site->line};
}

static inline uint64_t site_time_sum(struct site_time time)
{
    return time.before + time.inside;
}

static inline void site_time_add(struct site_time *sum, struct site_time part)
{
    sum->before += part.before;
    sum->inside += part.inside;
}

static inline struct site_time site_time_excess(struct site_time a, struct site_time b)
{
    return (struct site_time){excess(a.before, b.before), excess(a.inside, b.inside)};
}

static inline uint64_t share_delay_cost(const struct share *share)
{
    return nearest(share->delay_cost.direct + share->delay_cost.spread);
}

/* Calls that were left out would pass for work. */
static inline bool report_lacks_calls(const struct report *report)
{
    return report->has_gap[GAP_PAUSED] || report->has_gap[GAP_FILTERED];
}

static inline uint64_t rank_time_outside(const struct rank *rank)
{
    return excess(rank->active_time, rank->costs.time);
}

static inline bool device_is_used_in_turn(const struct device *device)
{
    return device != NULL && device->ranks.count > 1 && device->mps == MPS_OFF;
}

static inline bool path_is_staged(enum path path)
{
    return path != PATH_NONE && path != PATH_DIRECT && path != PATH_CUFILE;
}

static inline bool path_is_through_host(enum path path)
{
    return path_is_staged(path) && path != PATH_MAPPED && path != PATH_RING;
}

/* For qsort: negative if `a` is the larger. */
static inline int larger_first(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

#endif
