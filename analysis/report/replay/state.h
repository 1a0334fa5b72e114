/* What the parts of the replay share. Each part has functions for its events, and a _forget
 * function that lets go of whatever is still open. */
#ifndef ANALYSIS_REPORT_REPLAY_STATE_H
#define ANALYSIS_REPORT_REPLAY_STATE_H

#include "analysis/channels.h"
#include "analysis/memory.h"
#include "analysis/report/call_names.h"
#include "analysis/report/history/history.h"

#define ABSENT (-1)

/* Some tools never record the end of a request, and gaps leave records without partners. Past this
 * many open things of one kind the replay of such a trace forgets them, to bound its memory. */
#define MOST_IN_FLIGHT (1 << 17)
#define MOST_IN_FLIGHT_PER_RANK 256

/* MPIs send a smaller message without waiting for its receive, while they have room. */
#define EAGER_BYTES 4096

/* A rank's GPU, as running totals that a call reads at its two ends. */
struct gpu_clocks {
    uint64_t copying[COPY_KIND_COUNT];
    uint64_t working; /* on the program's own streams */
};

struct gpu {
    struct gpu_clocks clocks;
    uint64_t since;
    uint64_t last_copy_end;
    unsigned copies[COPY_KIND_COUNT];
    unsigned works;
    bool is_observed; /* the trace has the program's own work */
};

/* A call could not go on before `until`, when the culprit's call did what it needed. */
struct cause {
    uint64_t until;
    enum wait_kind kind;
    const struct share *culprit;
    struct call_id source; /* the call that started then */
};

/* Some stretches of a call: their sum, and where the last one ends. */
struct call_part {
    uint64_t time;
    uint64_t last_end;
};

/* One MPI call. Why it waited may come to light after it has ended, so it is counted by reference,
 * and its wait is booked when the last reference goes. */
struct call {
    struct span span;
    struct share *share;
    struct stack_use *stack; /* or null */
    struct call_id id;       /* NO_CALL if it is inside another */
    const struct call_traits *traits;
    unsigned references;
    bool has_ended;
    bool is_staged;
    bool moves_much; /* it completes a collective, or a message too large to be eager */
    int64_t comm_id;
    uint64_t order;              /* among the postings of receives */
    struct cause needed;         /* the latest sender, member or holder of a lock */
    struct cause receiver;       /* the latest that a send had to wait for */
    struct cause eager_receiver; /* the latest that a send may not have needed */
    struct call_part inner;      /* the calls that callbacks made inside it */
    struct call_part copying;
    struct call *prelude; /* the probe or the run of polls that led up to it */
};

/* Bytes whose path is known only when their call ends. */
struct movement {
    enum role role;
    uint64_t bytes;
    struct call *origin; /* which names the buffer */
};

struct frame {
    uint32_t region_id;
    const struct region_facts *region;
    uint64_t start;
    uint64_t bytes;
    struct phase_share *phase; /* of a range on a thread, or null */
};

/* A thread's calls so far, without setup. */
struct thread_totals {
    uint64_t calls;
    uint64_t in_mpi;
};

/* What a track keeps of a call until it ends. */
struct open_call {
    struct call *call;
    size_t depth; /* of its frame */
    size_t first_movement;
    struct gpu_clocks clocks_at_entry;
    struct gpu_clocks inner_clocks; /* how far they ran during its inner calls */
};

struct track {
    struct lane lane;
    const struct location *location;
    bool is_staging;
    uint64_t clock_error;
    bool has_begun;
    bool has_calls;
    uint64_t first_time;
    uint64_t last_time;
    uint64_t last_call_end;
    struct thread_totals totals;
    ARRAY_OF(struct frame) frames;
    ARRAY_OF(struct open_call) open_calls;
    struct call *call; /* the innermost of those, or null */
    ARRAY_OF(struct movement) movements;
    struct call *prelude;
    unsigned open_locks;
    struct call *longest_lock_call; /* since it last held no lock */
};

struct region_facts {
    const char *name;
    struct call_traits traits;
    enum activity on_stream;
};

struct request {
    struct call *start;
    struct posting *posting; /* of a receive */
    struct message_end *send;
    uint64_t channel; /* of the send */
    uint64_t bytes;
    bool has_turn; /* a collective, whose place among those of its communicator is known */
    uint64_t turn;
};

/* As a receive's record gives it. */
struct envelope {
    const struct process *receiver;
    uint32_t comm_id;
    uint32_t source;
    uint32_t tag;
};

/* A receive that has completed, and is yet to be paired. */
struct arrival {
    struct envelope envelope;
    const struct comm *comm;
    const struct process *sender;
    uint64_t order; /* of its posting */
    struct half half;
};

/* What a receive leaves open, or its trace does not tell. */
enum wildcard {
    ANY_TAG = 1,
    ANY_SOURCE = 2,
    ANY_COMM = 4,
    WILDCARD_SETS = 8
};

struct postings {
    uint64_t last_order;
    struct map patterns[WILDCARD_SETS];
    struct map backlogs;
};

struct replay {
    struct report *report;
    const struct definitions *definitions;
    const struct views *views;
    bool has_begun;
    uint64_t first_tick;
    uint64_t now;
    struct track *tracks; /* for each location; the rank is NO_RANK if it is not replayed */
    struct gpu *gpus;     /* for each rank */
    struct map regions, origins, requests, channels, series, meetings, windows, phases;
    struct history history; /* its threads are the tracks */
    struct postings postings;
    size_t most_in_flight;
    bool has_all_partners; /* so that only freed requests can pile up */
    size_t recent_frees;
    size_t waiting_ends;
    size_t waiting_members;
    bool has_forgotten_messages;
};

/* Whether so many open things of one kind must be forgotten. The report notes it. */
static inline bool must_forget(struct replay *replay, size_t count)
{
    bool must = count >= replay->most_in_flight;
    replay->report->has_forgotten |= must;
    return must;
}

/* tracks.c */
void tracks_make(struct replay *replay);
void tracks_finish(struct replay *replay);
uint64_t nanoseconds_of(const struct replay *replay, uint64_t ticks);
int rank_of(const struct process *process);
/* By how much two clocks with these errors may disagree. */
uint64_t clock_slack(const struct replay *replay, uint64_t error, uint64_t other_error);

/* regions.c */
void region_enter(struct replay *replay, struct track *track, const struct event *event);
void region_leave(struct replay *replay, struct track *track, const struct event *event);
void regions_leave_all(struct replay *replay, struct track *track);

/* calls.c: a null call is taken everywhere, for records that lie outside any. */
void call_begin(struct replay *replay, struct track *track, const struct event *event,
                const struct region_facts *region);
/* For the Enter of any other region. Returns whether it is one. */
bool call_note_cuda_failure(struct replay *replay, const struct track *track,
                            const struct event *event, const struct region_facts *region);
/* `event` is null if the trace ends inside the call. */
void call_end(struct replay *replay, struct track *track, const struct event *event);
struct call *call_hold(struct call *call);
void call_release(struct replay *replay, struct call *call);
/* The part of a stretch of the call that is in MPI, which in a run of polls is not all. */
uint64_t call_time_inside_mpi(const struct call *call, uint64_t stretch);

static inline struct call_id call_id_of(const struct call *call)
{
    return call != NULL ? call->id : NO_CALL;
}

static inline uint64_t call_own_length(const struct call *call)
{
    return call->span.end - call->span.start - call->inner.time;
}

static inline bool call_ran_until(const struct call *call, uint64_t moment)
{
    return call != NULL && (!call->has_ended || call->span.end >= moment);
}

/* waits.c: of several causes of one sort the latest counts. The wait ends as `source` starts. */
void wait_blame(struct call *waiter, enum wait_kind kind, const struct call *culprit,
                const struct call *source);
void wait_blame_receiver(struct call *waiter, const struct call *receive, uint64_t sent,
                         bool may_be_eager);
/* Once the call has ended, and nothing more can be learnt of it. */
void wait_book(struct replay *replay, struct call *call);

/* phases.c */
struct phase_share *phase_enter(struct replay *replay, const struct track *track, const char *name);
void phase_leave(const struct track *track, struct phase_share *share); /* takes null */
void phases_finish(struct replay *replay);

/* traffic.c */
void traffic_add(struct replay *replay, struct track *track, enum role role, uint64_t bytes,
                 struct call *origin);
void traffic_book(struct replay *replay, struct track *track, size_t first_movement);
void traffic_add_access(struct replay *replay, struct track *track, const struct event *event);

/* gpu.c */
void gpu_work_begin(struct replay *replay, const struct track *track, const struct frame *frame);
void gpu_work_end(struct replay *replay, const struct track *track, const struct frame *frame);
struct gpu_clocks gpu_read_clocks(struct replay *replay, int rank);

/* requests.c */
void request_start(struct replay *replay, struct track *track, const struct event *event);
void request_end(struct replay *replay, struct track *track, const struct event *event);
void requests_forget(struct replay *replay);

/* messages.c: `request` is null for a blocking call. */
void message_send(struct replay *replay, struct track *track, const struct event *event,
                  struct request *request);
void message_send_ends(struct replay *replay, struct request *request, struct call *call);
void message_withdraw(struct replay *replay, const struct request *request);
/* `waiter` is the call that completes it, unless that did not wait for it. */
void message_receive(struct replay *replay, struct track *track, const struct event *event,
                     const struct request *request, struct call *waiter);
void message_pair(struct replay *replay, const struct arrival *arrival);
void message_end_release(struct replay *replay, struct message_end *end);
void messages_forget(struct replay *replay);

/* postings.c */
struct posting *posting_open(struct replay *replay, const struct event *event);
uint64_t posting_order(const struct posting *posting);
void posting_close(struct replay *replay, struct posting *posting); /* takes null */
/* Hands it to message_pair, now or later. */
void postings_admit(struct replay *replay, const struct arrival *arrival);
void postings_release_held(struct replay *replay);
void postings_free(struct postings *postings); /* once all are closed */

/* collectives.c */
void collective_start(struct replay *replay, const struct track *track, struct request *request);
void collective_end(struct replay *replay, struct track *track, const struct event *event,
                    const struct request *request);
void collectives_forget(struct replay *replay);

/* locks.c */
void lock_take(struct replay *replay, struct track *track, const struct event *event);
void lock_release(struct replay *replay, struct track *track, const struct event *event);
void lock_note_call(struct replay *replay, struct track *track, struct call *call);
void locks_forget(struct replay *replay);

#endif
