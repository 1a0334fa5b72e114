/* What the parts of the replay share. Each part has functions for its events, and a _forget
 * function that lets go of whatever is still open. */
#ifndef ANALYSIS_REPORT_REPLAY_STATE_H
#define ANALYSIS_REPORT_REPLAY_STATE_H

#include "analysis/events.h"
#include "analysis/memory.h"
#include "analysis/report/call_names.h"

#define ABSENT (-1)

/* Some tools never record the end of a request. Past this many open things of one kind the replay
 * forgets them, so that its memory stays bounded. */
#define MOST_IN_FLIGHT (1 << 17)

/* A rank's GPU, as running totals that a call reads at its two ends. */
struct gpu_clocks {
    uint64_t copying[COPY_KIND_COUNT];
    uint64_t working; /* on the program's own streams */
};

struct gpu {
    struct gpu_clocks clocks;
    uint64_t since;
    unsigned copies[COPY_KIND_COUNT];
    unsigned works;
    bool is_observed; /* the trace has the program's own work */
};

/* One MPI call. Why it waited may come to light after it has ended, so it is counted by reference,
 * and its wait is booked when the last reference goes. */
struct call {
    struct span span;
    struct share *share;
    const struct call_traits *traits;
    unsigned references;
    bool has_ended;
    bool is_staged;
    int64_t comm_id;
    uint64_t waited_until;
    const struct site *culprit_site;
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
    ARRAY_OF(struct frame) frames;
    struct call *call; /* the outermost that is open */
    size_t call_depth;
    struct gpu_clocks clocks_at_entry;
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
    struct message_end *send;
    uint64_t channel; /* of the send */
    uint64_t bytes;
    bool has_turn; /* a collective, whose place among those of its communicator is known */
    uint64_t turn;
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
    struct map regions, shares, requests, channels, series, meetings, windows;
    size_t waiting_ends;
    size_t waiting_members;
    bool has_forgotten_messages;
};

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
/* For the Enter of any other region. */
void call_note_cuda_failure(struct replay *replay, const struct track *track,
                            const struct event *event, const struct region_facts *region);
/* `event` is null if the trace ends inside the call. */
void call_end(struct replay *replay, struct track *track, const struct event *event);
struct call *call_hold(struct call *call);
void call_release(struct replay *replay, struct call *call);
/* The waiter could not go on before `until`. Of several such reasons the latest counts. */
void call_blame(struct call *waiter, enum wait_kind kind, const struct call *culprit,
                uint64_t until);

static inline bool call_ran_until(const struct call *call, uint64_t moment)
{
    return call != NULL && (!call->has_ended || call->span.end >= moment);
}

/* traffic.c */
void traffic_add(struct replay *replay, struct track *track, enum role role, uint64_t bytes,
                 struct call *origin);
void traffic_book(struct replay *replay, struct track *track);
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
void message_send_ends(struct request *request, struct call *call);
void message_withdraw(struct replay *replay, const struct request *request);
void message_receive(struct replay *replay, struct track *track, const struct event *event,
                     struct call *start);
void message_end_release(struct replay *replay, struct message_end *end);
void messages_forget(struct replay *replay);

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
