/* The span of one intercepted call on its thread. */
#ifndef INTERCEPT_STAGE_SCOPE_H
#define INTERCEPT_STAGE_SCOPE_H

#include "common/thread.h"
#include "intercept/mpi/functions.h"
#include "intercept/stage/shortcut/exports.h"
#include "intercept/stage/shortcut/upkeep.h"

/* What the thread is inside. It holds no pointer, since a handler may leave by longjmp. */
struct inside {
    bool a_call;
    int handed_to_tool; /* 1 + the function that another tool has been given, or 0 */
};

extern THREAD_LOCAL struct inside inside;

struct scope {
    struct call *call;
    struct inside before;
};

static inline struct scope scope_open(struct call *call)
{
    struct scope scope = {call, inside};
    call->nested = inside.a_call;
    inside.a_call = true;
    inside.handed_to_tool =
        call->target != routes[call->function].own ? 1 + (int)call->function : 0;
    if (atomic_load_explicit(&exports_have_begun, memory_order_relaxed) && !call->nested) {
        shortcuts_report_freed();
    }
    return scope;
}

void scope_close(struct scope *scope);

/* Also closes when a C++ exception passes. */
#define SCOPE(call) struct scope scope __attribute__((cleanup(scope_close))) = scope_open(call)

/* Whether a PMPI call is just another tool passing on the call that the layer gave it. */
static inline bool scope_is_echo(enum function function)
{
    return inside.handed_to_tool == 1 + (int)function;
}

/* What the trace says of a call that has no buffer and no peer. */
static inline struct trace_call call_details(const struct call *call)
{
    return (struct trace_call){.caller = call->caller,
                               .function = call->function,
                               .comm = TRACE_NO_ID,
                               .peer = TRACE_NOBODY,
                               .tag = TRACE_NOBODY,
                               .device = -1};
}

/* Enters the call in the trace, unless it is nested. The scope's end leaves it. */
static inline void call_enter(struct call *call, const struct trace_call *details)
{
    if (trace_is_on && !call->nested) {
        call->recorded = true;
        trace_enter(details);
    }
}

static inline void call_enter_plainly(struct call *call)
{
    struct trace_call details = call_details(call);
    call_enter(call, &details);
}

#endif
