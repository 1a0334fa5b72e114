/* Queued work. It runs when a thread waits for it, or else a little later on a worker thread. */
#ifndef TESTS_SIM_DRIVER_QUEUE_H
#define TESTS_SIM_DRIVER_QUEUE_H

#include "tests/sim/driver/objects.h"

/* The point in a stream at which `count` pieces of work are done. */
struct ticket {
    CUstream stream;
    uint64_t count;
};

enum work_pace {
    WORK_QUICK,
    WORK_MAY_BLOCK,
    WORK_OFF_THREAD, /* may block, and never runs on a thread of the program */
};

/* The first member of a block from allocate, which the queue frees. */
struct work {
    CUresult (*run)(struct work *work);       /* under the lock; an error becomes sticky */
    bool (*can_run)(const struct work *work); /* null: always */
    enum work_pace pace;
    struct ticket after;
    struct sim_work record;
    CUstream stream;
    uint64_t due;
    struct work *next;
};

struct CUstream_st {
    struct handle handle;
    uint64_t id;
    unsigned flags;
    int priority;
    CUstreamCaptureStatus capture;
    struct work *first;
    struct work *last;
    uint64_t queued;
    uint64_t done;
    uint64_t polled;      /* how much of the work a query has already called unfinished */
    uint64_t last_kernel; /* `queued` just after it */
    bool running;
    CUstream next_busy;
};

/* Keeps to the legacy stream's rules. Work given to a capturing stream is dropped. */
void queue_add(CUstream stream, struct work *work);

struct ticket queue_end(CUstream stream);

/* Where a wait for a stream ends: the legacy stream also waits for all blocking streams. */
struct ticket queue_join(CUstream stream);

/* Makes a stream wait for all that is queued in its context. */
void queue_join_context(CUstream stream);

bool queue_poll(struct ticket ticket);
void queue_await(struct ticket ticket);
void queue_await_context(CUcontext context);

/* As on a GPU, such a wait holds up other threads' copies and launches, which await their turn. */
void queue_await_exclusively(CUcontext context, bool kernels_only);
void queue_await_turn(CUcontext context);

/* For `can_run` of a kernel. */
bool queue_has_room(const struct work *work);

/* Sleeps without the lock until work ends or queue_announce is called. */
void queue_sleep(void);
void queue_announce(void);

#endif
