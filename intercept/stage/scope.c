#include "intercept/stage/scope.h"

#include "intercept/stage/orphans.h"
#include "intercept/stage/shortcut/imports.h"

THREAD_LOCAL struct inside inside;

void scope_close(struct scope *scope)
{
    const struct call *call = scope->call;
    /* Only a recorded call can hold an orphan's records. */
    if (atomic_load_explicit(&orphan_count, memory_order_acquire) != 0 && !call->nested &&
        (call->recorded || !trace_is_on)) {
        orphans_poll();
    }
    if (atomic_load_explicit(&imports_have_begun, memory_order_relaxed) && !call->nested) {
        shortcuts_unmap_freed();
    }
    if (call->recorded && call->found_nothing) {
        trace_leave_failed_poll();
    } else if (call->recorded) {
        trace_leave(call->path);
    }
    inside = scope->before;
}
