/* What the parts of the check share. Each part has functions for its events, and a finish_ function
 * that reports what is still open and frees it. */
#ifndef ANALYSIS_CHECK_CHECKER_H
#define ANALYSIS_CHECK_CHECKER_H

#include "analysis/check/check.h"
#include "analysis/events.h"
#include "analysis/memory.h"
#include "analysis/mpi_name.h"
#include "common/log.h"

/* Negative, as are the wildcards of a receive's attributes. */
#define UNKNOWN (-1)

struct open_region {
    const struct region *region;
    bool interrupts_collective; /* it is a callback's call, inside a collective one */
};

struct timeline {
    uint64_t time;
    ARRAY_OF(struct open_region) regions;
    size_t open_calls;
    bool in_collective;
    bool was_interrupted; /* that collective */
};

/* Calls that may each account for one request whose end is not in the trace. */
struct allowance {
    uint64_t calls;
    uint64_t used;
};

struct process_state {
    struct allowance frees;
    struct allowance cancels;
    uint64_t unseen_wildcard_receives;
    bool has_finalized;
};

struct checker {
    const struct definitions *definitions;
    struct verdict *verdict;
    bool ends_early; /* a location's last records may be missing */
    bool has_holes;  /* any may be */
    bool may_drift;  /* clocks were aligned only at the start */
    bool is_silent;
    struct timeline *timelines; /* for each location */
    struct process_state *processes;
    /* These are keyed by key_of. */
    struct map requests, channels, unseen_receives, tallies, windows, locks, accesses;
};

/* Records a problem, unless the trace's gaps explain it. */
void problem_unless(struct checker *checker, bool excused, struct place place, const char *format,
                    ...) PRINTF_LIKE(4);
#define PROBLEM(checker, ...) problem_unless(checker, false, __VA_ARGS__)
/* For a record whose partner, later or on another rank, is missing. */
#define MISSING_PARTNER(checker, ...)                                                              \
    problem_unless(checker, (checker)->ends_early || (checker)->has_holes, __VA_ARGS__)

/* Whether a record of the process may be missing although a later one is there. */
bool may_have_lost_earlier(const struct checker *checker, const struct process *process);

/* The event's communicator. Null if it has none, or after a problem. */
const struct comm *comm_of(struct checker *checker, const struct event *event);

struct label {
    char text[96];
};

struct label label_of_process(const struct process *process);
struct label label_of(const char *noun, const struct definition *definition);

void check_time(struct checker *checker, const struct event *event);
void check_region(struct checker *checker, const struct event *event);
void check_collective_pair(struct checker *checker, const struct event *event);
/* Whether the event lies directly inside a call of one of these functions. */
bool is_inside(const struct checker *checker, const struct event *event, const char *const *stems);
void finish_timelines(struct checker *checker);

void check_request_start(struct checker *checker, const struct event *event);
void check_request_end(struct checker *checker, const struct event *event);
void finish_requests(struct checker *checker);

/* What a receive asked for; any of it may be UNKNOWN. */
struct wish {
    int64_t comm, peer, tag;
};

/* Returns the key of the message's channel. */
uint64_t check_send(struct checker *checker, const struct event *event);
void check_receive(struct checker *checker, const struct event *event);
/* False if no such send is waiting. */
bool withdraw_send(struct checker *checker, uint64_t key, uint64_t bytes);
/* Lets a receive whose end was never seen account for one message that fits it. */
void receive_unseen(struct checker *checker, const struct process *receiver, struct wish wish);
void finish_messages(struct checker *checker);

void check_collective(struct checker *checker, const struct event *event);
void tally_collective(struct checker *checker, const struct event *event, const struct comm *comm,
                      const struct window *window);
void finish_collectives(struct checker *checker);

void check_window_event(struct checker *checker, const struct event *event);
void finish_windows(struct checker *checker);

#endif
