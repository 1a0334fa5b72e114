/* What handles point to. A destroyed object is only marked dead, so that a stale handle is caught
 * and never names a newer object. */
#ifndef TESTS_SIM_DRIVER_OBJECTS_H
#define TESTS_SIM_DRIVER_OBJECTS_H

#include "tests/sim/driver/call.h"

enum {
    MOST_DEVICES = 8
};

enum handle_type {
    HANDLE_DEAD = 0,
    HANDLE_STREAM = 0x51a0,
    HANDLE_EVENT,
    HANDLE_MODULE,
    HANDLE_FUNCTION,
};

struct handle {
    enum handle_type type;
    CUcontext context;
    uint64_t context_id; /* a primary context keeps its address over a reset */
};

struct CUctx_st {
    bool alive;
    bool primary;
    CUdevice device;
    uint64_t id;
    unsigned flags;
    unsigned retains;
    unsigned peers;           /* a bit for each device that kernels may reach */
    unsigned waits_running;   /* that hold up other threads' copies and launches */
    unsigned fillers_running; /* kernels that leave no room for another */
    CUresult sticky_error;
    CUstream legacy_stream;
    CUstream event_stream; /* of the last cuCtxRecordEvent */
};

extern int driver_version;
extern int device_count; /* 0 before cuInit */
extern uint64_t contexts_made[MOST_DEVICES];

bool is_device(CUdevice device);
CUcontext current_context(void);
CUresult context_check(CUcontext context);

struct handle handle_new(enum handle_type type, CUcontext context);
CUresult handle_check(const void *object, enum handle_type type);

/* Resolves the default streams' names. Work needs a stream of the current context. */
CUresult stream_find(CUstream *stream);
CUresult stream_find_for_work(CUstream *stream);
CUstream stream_new(CUcontext context, unsigned flags);

/* Each fails, and spoils the captures concerned, if what it names is not allowed just now. */
CUresult capture_check_unsafe_call(void);
CUresult capture_check_context_wait(CUcontext context);
CUresult capture_check_stream_wait(CUstream stream);
CUresult capture_check_stream_use(CUstream stream);
void capture_forget(CUcontext context);

#endif
